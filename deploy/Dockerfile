# NOT RUN: no container engine has built this. docs/replicas.md says what was checked.
#
#   docker build -f deploy/Dockerfile -t ridge .
#   docker run --gpus all -p 8080:8080 -e RIDGE_API_KEY -v ridge:/var/lib/ridge ridge serve MODEL --host 0.0.0.0
#
# The image needs no CUDA library. NVIDIA's container toolkit brings the driver, and without one the CPU is used.

FROM debian:12 AS build
# hadolint ignore=DL3008,DL3009
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /src
COPY . .
RUN make package PACKAGES=deb

FROM debian:12-slim
# The package finds its user here, and so keeps the number that kubernetes.yaml relies on.
RUN useradd --system --uid 999 --user-group --create-home --home-dir /var/lib/ridge --shell /usr/sbin/nologin ridge
# hadolint ignore=DL3008
RUN --mount=from=build,source=/src/dist,target=/packages \
    apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates /packages/ridge_*.deb && \
    rm -rf /var/lib/apt/lists/*
ENV HOME=/var/lib/ridge NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 999
WORKDIR /var/lib/ridge
VOLUME /var/lib/ridge
EXPOSE 8080
ENTRYPOINT ["ridge"]
CMD ["serve", "--host", "0.0.0.0"]
