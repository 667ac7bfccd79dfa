.PHONY: bench test test-race test-long tools lint

export PATH := $(CURDIR)/.tools/bin:$(PATH)
export AWS_EC2_METADATA_DISABLED := true

# Without the checkout's path in them, compiled packages also serve other checkouts, and the tests that install slmq.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

# The linter caches findings with their absolute paths, and reads those files again to apply //nolint.
# In a cache that checkouts share, the paths may be of one that has changed or gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

# Tests sync their files very often, and none cuts the power. So they keep them in memory, where there is room.
export TMPDIR ?= $(shell df -Pk /dev/shm 2>/dev/null | awk '$$4 + 0 > 8e6 { dir = "/dev/shm" } END { print dir ? dir : "/tmp" }')

# tests/ and the example are modules of their own, so that applications do not get what they require.
MODULES := . tests examples/thumbnails

# $(call in-each,MODULES,COMMAND) is a line of a recipe for each module.
define in-each
$(foreach module,$(1),cd $(module) && $(2)
)
endef

# "make lint" does the vetting. Many tests wait for leases and timers, so more run at once than two processors would allow.
TEST := SLMQ_TEST_SERVERS=required go test -vet=off -timeout 30m -p 3 -parallel 4

# $(call but,PATTERN) is the packages of a module whose paths do not end so.
but = $$(go list ./... | grep -vE '/($(1))$$')

# Installs the servers that are missing, and runs every test. The chaos campaign has the machine to itself: on an
# overloaded one, its leases run out with no fault. What reads and writes payloads is also tested with the second
# implementation of encoding/json. All is compiled without cgo, as the archives are.
test: export CGO_ENABLED := 0
test: tools
	$(call in-each,$(MODULES),$(TEST) $(call but,chaos))
	$(TEST) -parallel 5 ./internal/test/chaos
	cd bench && $(TEST) ./moving
	GOEXPERIMENT=jsonv2 $(TEST) ./internal/text/codec ./internal/text/taskfile ./internal/text/yamlconf ./formats/slmqueue/internal/php

# SQLite is C that was translated to Go. The race detector does not see the memory that it works in, and
# only makes it slow. Its Go driver is still checked.
RACE := -race $(foreach code,sqlite/lib libc/... memory,-gcflags=modernc.org/$(code)=-race=false)

# Tests that compare with a model, or that take thousands of tasks to prove their point. Smaller ones take the
# race detector through the same code.
LARGE := AgreeWithTheModel|BacklogAddsUp|PagesAddUp|FaultAtAnyStep|InStepWith|Linear|CostsTheSame
LARGE := $(LARGE)|ACountGoesOn|LongDeadLetterQueue|CannotBeComplete|AreEstimated

# The tests again, with the race detector. The campaign's processes meet it on three sites.
test-race: export GORACE := atexit_sleep_ms=0
test-race: tools
	$(call in-each,$(MODULES),$(TEST) $(RACE) -skip '$(LARGE)' $(call but,chaos|project))
	$(TEST) $(RACE) -parallel 1 -run 'TestCampaign/^(Cluster|Postgres|Beanstalkd)$$' ./internal/test/chaos

# The tests at their full sizes, and with many more seeds.
test-long: tools
	SLMQ_TEST_LONG=1 $(TEST) -timeout 0 -p 1 $(call but,chaos)

tools:
	@scripts/install-tools.sh

lint: tools
	! gofmt -l $$(git ls-files '*.go') | grep .
	cd bench && go build -o build/bench .
	$(call in-each,$(MODULES) bench,go vet ./... && golangci-lint run ./...)

.PHONY: dist cross

# Archives of the command for Linux and macOS, in dist/.
dist:
	@scripts/dist.sh

# Everything, tests included, compiles for the systems that the tests do not run on.
cross:
	$(call in-each,$(MODULES),GOOS=windows GOARCH=amd64 go vet ./... && GOOS=darwin GOARCH=arm64 go vet ./...)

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
