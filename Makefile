FUZZTIME ?= 10m
SOAKTIME ?= 20m

.PHONY: run build test lint bench fuzz soak image

run:
	go run ./cmd/nexcached

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/nexcached

# One package at a time: most start servers of their own.
test:
	go test -race -p 1 -timeout 30m ./...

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

fuzz:
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' internal | while IFS=' ' read -r file name; do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x || exit; \
	done

soak:
	go test -v -timeout 0 ./e2e/soak -soak=$(SOAKTIME)

image:
	docker build -t nexcached .
