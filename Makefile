FUZZTIME ?= 10m
SOAKTIME ?= 20m

.PHONY: run build test lint bench profile fuzz soak image

run:
	go run ./cmd/nexcached

build:
	CGO_ENABLED=0 go build -trimpath -pgo=cmd/nexcached/release.pgo -o bin/ ./cmd/nexcached

# One package at a time: most start servers of their own.
test:
	go test -race -p 1 -timeout 30m ./...
	go test ./internal/api -run Allocates

# golangci-lint caches findings by a file's content but with its path, so a
# cache shared with another checkout reports that checkout's files.
lint:
	go vet ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/golangci-lint golangci-lint run
	client/lint
	npm --prefix e2e/sdks/js run --silent lint
	for target in linux/arm64 darwin/amd64 darwin/arm64; do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} go build -o /dev/null ./cmd/nexcached || exit; \
	done

# Add ARGS=-write to renew docs/performance.md, or ARGS=-h for more.
bench:
	go run ./bench $(ARGS)

# Renews the CPU profile that guides the compiler in a release. It is no default.pgo, which
# would double the time of a first `go run`.
profile:
	work=$$(mktemp -d) && trap 'rm -r "$$work"' EXIT && \
	CGO_ENABLED=0 go build -trimpath -tags profile -ldflags "-X main.profiles=$$work" -o $$work/nexcached ./cmd/nexcached && \
	go run ./bench -binary $$work/nexcached -peers=false -round 2s -rows '^(hit/256B|miss/256B|put/1KiB|through/(hit-|miss|write)|batch/.*-100$$)' && \
	go tool pprof -proto $$(find $$work -name '*.pprof' -size +0) >cmd/nexcached/release.pgo

fuzz:
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' internal | while IFS=' ' read -r file name; do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x || exit; \
	done

soak:
	go test -v -timeout 0 ./e2e/soak -soak=$(SOAKTIME)

image:
	docker build -t nexcached .
