# Debian 13, or an image derived from it. The result contains its libraries, but no shell and no package manager.
ARG BASE=docker.io/library/debian:13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/deps.sh scripts/find_compiler.sh scripts/
RUN scripts/deps.sh \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
        ca-certificates libsasl2-modules-gssapi-mit openssl-provider-legacy
COPY . .
RUN make && deploy/image/assemble.sh build/walrelay /image

FROM scratch
LABEL org.opencontainers.image.title="walrelay" \
      org.opencontainers.image.description="Carries events from a PostgreSQL outbox table to Kafka" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
USER 65532:65532
# A variable and not a flag, so that the health check finds the same address.
ENV PATH=/usr/bin WALRELAY_HTTP=0.0.0.0:9464
EXPOSE 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/usr/bin/walrelay", "probe"]
ENTRYPOINT ["/usr/bin/walrelay"]
CMD ["run"]
