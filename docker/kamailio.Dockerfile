# From the repository's root: docker build -f docker/kamailio.Dockerfile -t trunkline-kamailio .
# Mount gateways.list and carriers.list in /etc/kamailio, and give the sockets as arguments.

FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends kamailio \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/trunkline trunkline
COPY docker/kamailio.cfg /etc/kamailio/
USER 10001
HEALTHCHECK --interval=10s --timeout=5s \
    CMD ["kamcmd", "-s", "unix:/var/lib/trunkline/kamailio_ctl", "core.uptime"]
ENTRYPOINT ["kamailio", "-f", "/etc/kamailio/kamailio.cfg", "-DD", "-E", "--atexit=no", \
    "-m", "256", "-Y", "/var/lib/trunkline"]
