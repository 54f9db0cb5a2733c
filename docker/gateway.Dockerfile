# From the repository's root: docker build -f docker/gateway.Dockerfile -t trunkline-gateway .

FROM python:3.11-slim-bookworm AS build
COPY LICENSE README.md pyproject.toml /src/
COPY trunkline /src/trunkline
COPY docker/healthcheck.py /opt/trunkline/
# What only a worker or `serve` imports is taken out again, and pip once it has fetched the model.
RUN python3 -m venv /opt/trunkline \
    && /opt/trunkline/bin/pip install --no-cache-dir '/src[postgresql,s3]' \
    && /opt/trunkline/bin/python -c "import shutil; from trunkline.media.detect import vad; \
shutil.copyfile(vad.fetch_model(), '/opt/trunkline/vad.safetensors')" \
    && /opt/trunkline/bin/pip uninstall --yes piper-tts ctranslate2 fakeredis pip

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home --home-dir /var/lib/trunkline trunkline
COPY --from=build /opt/trunkline /opt/trunkline
COPY docker/gateway.toml /etc/trunkline/
# The two _TOKEN_ENV variables hold names, and no secret.
# hadolint ignore=DL3064
ENV PATH=/opt/trunkline/bin:$PATH \
    HOME=/var/lib/trunkline \
    PYTHONUNBUFFERED=1 \
    TRUNKLINE_DATA_DIR=/var/lib/trunkline/data \
    TRUNKLINE_HTTP_LISTEN=0.0.0.0:8080 \
    TRUNKLINE_HTTP_TOKEN_ENV=API_TOKEN \
    TRUNKLINE_LOG_FORMAT=json \
    TRUNKLINE_MEDIA_VAD_MODEL=/opt/trunkline/vad.safetensors \
    TRUNKLINE_SIP_LISTEN=0.0.0.0:5062 \
    TRUNKLINE_WORKER_TOKEN_ENV=WORKER_TOKEN
USER 10001
WORKDIR /var/lib/trunkline
VOLUME /var/lib/trunkline
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m \
    CMD ["python", "/opt/trunkline/healthcheck.py", "TRUNKLINE_HTTP_LISTEN"]
ENTRYPOINT ["trunkline"]
CMD ["gateway", "--config", "/etc/trunkline/gateway.toml"]
