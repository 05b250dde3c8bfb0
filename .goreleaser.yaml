version: 2
project_name: nexcached

builds:
  - main: ./cmd/nexcached
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -pgo=cmd/nexcached/release.pgo]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]

archives:
  - files: [LICENSE, README.md, openapi.yaml, docs, deploy/nexcached.service]

nfpms:
  - formats: [deb]
    description: An HTTP cache with a bound on its memory, a loader and warm restarts
    maintainer: The nexcached maintainers
    license: Apache-2.0
    section: net
    recommends: [ca-certificates]
    contents:
      - src: deploy/nexcached.service
        dst: /usr/lib/systemd/system/nexcached.service
      - src: LICENSE
        dst: /usr/share/doc/nexcached/copyright

# The files are left in dist/.
release:
  disable: true
