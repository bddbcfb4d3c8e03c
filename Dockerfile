# docker build -t troupe .
# docker build -t troupe:cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu
ARG CUDA_VERSION=13.0.2

FROM debian:12-slim AS cpu-build
FROM debian:12-slim AS cpu-runtime
FROM nvidia/cuda:${CUDA_VERSION}-devel-ubuntu24.04 AS cuda-build
FROM nvidia/cuda:${CUDA_VERSION}-runtime-ubuntu24.04 AS cuda-runtime

FROM ${DEVICE}-build AS build
# A build sees no GPU to take them from.
ARG TROUPE_CUDA_ARCHITECTURES="80;89;90;100;120"
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache scripts/package

FROM ${DEVICE}-runtime
# Kubernetes needs the user as a number. The standalone sysusers keeps systemd out.
RUN --mount=from=build,source=/source/build/packages,target=/packages \
    groupadd --gid 10001 troupe \
    && useradd --uid 10001 --gid troupe --home-dir /var/cache/troupe --shell /usr/sbin/nologin troupe \
    && install -d -o troupe -g troupe /var/cache/troupe \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        curl systemd-standalone-sysusers /packages/*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENV HF_HOME=/var/cache/troupe/huggingface
VOLUME /var/cache/troupe
EXPOSE 8000
# Until the model has loaded, the check gets no answer.
HEALTHCHECK --start-period=30m --interval=15s --timeout=5s \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8000/health"]
ENTRYPOINT ["troupe", "serve", "--host", "0.0.0.0"]
CMD ["HuggingFaceTB/SmolLM2-360M-Instruct"]
