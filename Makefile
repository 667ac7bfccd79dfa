.PHONY: bench test tools lint

export PATH := $(CURDIR)/.tools/bin:$(PATH)
export AWS_EC2_METADATA_DISABLED := true

# The linter caches findings with their absolute paths, and reads those files again to apply //nolint.
# In a cache that checkouts share, the paths may be of one that has changed or gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

# Installs the servers that are missing, then runs every test with the race detector. What reads and writes
# payloads is then tested with the second implementation of encoding/json as well. Packages run one at a time, and
# so do the brokers of the chaos campaign: each keeps several processors busy, and on an overloaded machine
# leases run out with no fault.
test: tools
	SLMQ_TEST_SERVERS=required go test -race -p 1 -timeout 30m $$(go list ./... | grep -v /chaos$$)
	SLMQ_TEST_SERVERS=required go test -race -parallel 1 ./internal/test/chaos
	cd bench && SLMQ_TEST_SERVERS=required go test ./moving
	GOEXPERIMENT=jsonv2 go test ./internal/text/codec ./internal/text/taskfile ./internal/text/yamlconf ./formats/slmqueue/internal/php

tools:
	@scripts/install-tools.sh

lint: tools
	! gofmt -l $$(git ls-files '*.go') | grep .
	go vet ./...
	golangci-lint run ./...
	cd bench && go build -o build/bench . && go vet ./... && golangci-lint run ./...

.PHONY: dist cross

# Archives of the command for Linux and macOS, in dist/.
dist:
	@scripts/dist.sh

# Everything, tests included, compiles for the systems that the tests do not run on.
cross:
	GOOS=windows GOARCH=amd64 go vet ./...
	GOOS=darwin GOARCH=arm64 go vet ./...

.PHONY: chaos

# The full campaign of faults on each site; see docs/reliability.md. Try SITE='Redis|Postgres' SEED=7 SCALE=0.1.
chaos: tools
	SLMQ_TEST_SERVERS=required SLMQ_TEST_LONG=1 SLMQ_CHAOS_SEED=$(SEED) SLMQ_CHAOS_SCALE=$(SCALE) \
		go test -count 1 -v -timeout 0 -run 'TestCampaign/^($(or $(SITE),.*))$$' ./internal/test/chaos

# Measures slmq beside its peers. It needs Node.js and a C compiler; ARGS=-h lists the flags.
bench: bench/bullmq/node_modules
	@cd bench && go build -o build/bench . && build/bench $(ARGS)

bench/bullmq/node_modules: bench/bullmq/package.json
	cd bench/bullmq && npm install --no-audit --no-fund && touch node_modules
