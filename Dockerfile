# docker build --tag predictd .                       for the CPU
# docker build --tag predictd:cuda --target cuda .    for NVIDIA's GPUs too
#
# Both bases must be the same release of Debian, since libraries are copied from one to the other.
ARG BASE_IMAGE=debian:12-slim
ARG BUILD_IMAGE=${BASE_IMAGE}


FROM ${BUILD_IMAGE} AS toolchain
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /src
COPY tools/install.sh tools/
# hadolint ignore=SC1091,SC2034
RUN root=/src build=/src/build && . tools/install.sh && install_packages serve image


FROM toolchain AS cpu-build
ARG CCACHE_DIR=/root/.cache/ccache
ARG CMAKE_BUILD_PARALLEL_LEVEL
COPY . .
RUN --mount=type=cache,id=predictd-ccache,target=/root/.cache/ccache \
    deploy/image/build.sh /out serve -DPREDICTD_CUDA=OFF


FROM toolchain AS cuda-build
COPY deploy/image/install-cuda.sh deploy/image/cuda-requirements.txt deploy/image/
RUN deploy/image/install-cuda.sh /usr/local/cuda
ARG CCACHE_DIR=/root/.cache/ccache
ARG CMAKE_BUILD_PARALLEL_LEVEL
COPY . .
RUN --mount=type=cache,id=predictd-ccache,target=/root/.cache/ccache \
    deploy/image/build.sh /out release -DCUDAToolkit_ROOT=/usr/local/cuda \
    && deploy/image/gather-cuda.sh /usr/local/cuda /out


FROM ${BASE_IMAGE} AS runtime
RUN useradd --uid 65532 --user-group --no-create-home --shell /usr/sbin/nologin predictd \
    && mkdir /models
ENV PREDICTD_HOST=0.0.0.0 \
    PREDICTD_MODEL_REPOSITORY=/models
# REST, gRPC and metrics.
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["predictd-healthcheck"]
ENTRYPOINT ["predictd"]


FROM runtime AS cuda
# NVIDIA's container toolkit reads these, and brings the driver and NVML.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN --mount=from=cuda-build,source=/out,target=/out /out/unpack.sh
USER 65532:65532


# Last, so that it is the default.
FROM runtime AS cpu
RUN --mount=from=cpu-build,source=/out,target=/out /out/unpack.sh
USER 65532:65532
