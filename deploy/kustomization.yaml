# NOT RUN on a cluster. docs/replicas.md says what was checked.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes.yaml
configMapGenerator:
  - name: ridge-proxy
    files:
      - haproxy.cfg
      - conversation.lua
images:
  - name: ridge
    newName: registry.example.com/ridge # where you pushed the image of Dockerfile
    newTag: "1"
