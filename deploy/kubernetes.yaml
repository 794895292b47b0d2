# NOT RUN on a cluster. docs/replicas.md says what was checked.
#
#   kubectl create secret generic ridge --from-literal=api-keys=KEY
#   kubectl apply -k deploy
#
# Clients use http://ridge:8080.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ridge-replicas
spec:
  replicas: 2
  # An update then needs no spare card.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app: ridge-replica}
  template:
    metadata:
      labels: {app: ridge-replica}
    spec:
      # Longer than --drain-notice and --drain together.
      terminationGracePeriodSeconds: 330
      automountServiceAccountToken: false
      # Their variables would start with RIDGE_.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: ridge
          image: ridge
          args:
            - serve
            - hf:HuggingFaceTB/SmolLM2-135M-Instruct
            - --host=0.0.0.0
            - --device=cuda
            # Every name that clients use for the proxy.
            - --allow-host=ridge,ridge.*
            - --drain-notice=5s
            - --drain=5m
          env:
            - name: RIDGE_API_KEY
              valueFrom:
                secretKeyRef: {name: ridge, key: api-keys}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {nvidia.com/gpu: 1}
          # An hour to download and load the model.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          # The server first has five minutes to reload a model whose device has failed.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 30
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /var/lib/ridge}
      volumes:
        # A claim in its place spares each new pod the download.
        - {name: models, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ridge-replicas
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ridge-replica}
---
# Headless, so that the proxy sees each replica's address.
apiVersion: v1
kind: Service
metadata:
  name: ridge-replicas
spec:
  clusterIP: None
  selector: {app: ridge-replica}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ridge-proxy
spec:
  # A second would not know the first one's conversations.
  replicas: 1
  selector:
    matchLabels: {app: ridge-proxy}
  template:
    metadata:
      labels: {app: ridge-proxy}
    spec:
      terminationGracePeriodSeconds: 330
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 99}
      containers:
        - name: haproxy
          image: haproxy:2.6
          args: [haproxy, -f, /etc/haproxy/haproxy.cfg]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: RIDGE_SERVICE, value: "ridge-replicas.$(NAMESPACE).svc.cluster.local:8080"}
            - {name: RIDGE_BIND, value: ":8080"}
            - {name: RIDGE_ADMIN, value: /tmp/admin.sock}
            - {name: RIDGE_UNPRIVILEGED, value: "1"}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
          # The service stops sending before HAProxy stops listening.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/haproxy, readOnly: true}
      volumes:
        - name: configuration
          configMap: {name: ridge-proxy}
---
apiVersion: v1
kind: Service
metadata:
  name: ridge
spec:
  selector: {app: ridge-proxy}
  ports:
    - {name: http, port: 8080}
