FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -pgo=cmd/nexcached/release.pgo -ldflags "-s -w -X main.version=$VERSION" -o /nexcached ./cmd/nexcached \
    && mkdir /data

FROM scratch
LABEL org.opencontainers.image.title=nexcached org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /nexcached /usr/bin/
COPY --from=build --chown=65532:65532 /data /data
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# The dump goes in the working folder.
WORKDIR /data
ENV PATH=/usr/bin NEXCACHED_ADDR=:7070
EXPOSE 7070
HEALTHCHECK --interval=10s --start-period=1m CMD ["/usr/bin/nexcached", "healthcheck"]
ENTRYPOINT ["/usr/bin/nexcached"]
