# From the repository's root: docker build -f docker/worker.Dockerfile -t trunkline-worker .
# torch's wheels bring the CUDA libraries, and the NVIDIA Container Toolkit brings the driver.

FROM python:3.11-slim-bookworm AS build
# The version that the GPU figures were measured with.
ARG TORCH=2.11.0
COPY LICENSE README.md pyproject.toml /src/
COPY trunkline /src/trunkline
COPY docker/healthcheck.py /opt/trunkline/
RUN python3 -m venv /opt/trunkline \
    && /opt/trunkline/bin/pip install --no-cache-dir "torch==$TORCH" "/src[gpu]" \
    && /opt/trunkline/bin/python -c "import shutil; from trunkline.media.detect import vad; \
shutil.copyfile(vad.fetch_model(), '/opt/trunkline/vad.safetensors')"

FROM python:3.11-slim-bookworm
# Triton compiles its launchers at run time. Debian keeps only the newest version of a package.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/trunkline trunkline
COPY --from=build /opt/trunkline /opt/trunkline
COPY config/gpu.toml /etc/trunkline/worker.toml
# TRUNKLINE_WORKER_TOKEN_ENV holds a name, and no secret.
# hadolint ignore=DL3064
ENV PATH=/opt/trunkline/bin:$PATH \
    HOME=/var/lib/trunkline \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PYTHONUNBUFFERED=1 \
    TRUNKLINE_LOG_FORMAT=json \
    TRUNKLINE_MEDIA_VAD_MODEL=/opt/trunkline/vad.safetensors \
    TRUNKLINE_WORKER_LISTEN=0.0.0.0:8081 \
    TRUNKLINE_WORKER_TOKEN_ENV=WORKER_TOKEN
USER 10001
WORKDIR /var/lib/trunkline
VOLUME /var/lib/trunkline
# The port answers once the models have loaded, and a first start downloads them.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30m \
    CMD ["python", "/opt/trunkline/healthcheck.py", "TRUNKLINE_WORKER_LISTEN"]
ENTRYPOINT ["trunkline"]
CMD ["worker", "--config", "/etc/trunkline/worker.toml"]
