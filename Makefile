# Every target but those for a release, the benchmarks and the simulation uses the debug build, so that the code is compiled once.

LAB := $(shell python3 scripts/lab.py path)
VENV := $(LAB)/venv/bin
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
export TFBRIDGE ?= $(TARGET)/debug/tfbridge
# The lab has every provider that these targets use.
export TFBRIDGE_OFFLINE := 1
# Cargo would look for the job server of `make -j`, which is closed to it.
unexport MAKEFLAGS MFLAGS
DEMO := examples/demo --plugin-dir "$(LAB)/demo/plugins" --state .tfbridge/demo
WORKERS ?= 3
PYTEST_ARGS ?=
BENCH_ARGS ?=
SCALE_ARGS ?=
SEED ?= 1
COUNT ?= 200
ROLLOUTS ?= 8
FAULTS ?= 1000000
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMAGE ?= localhost/tfbridge:$(VERSION)
AUDIT ?= --frozen check licenses bans sources
STATIC := --locked --bin tfbridge -- -C target-feature=+crt-static
# The commit from which `make e2e` upgrades, and with which `make scale` compares.
LAST_RELEASE := a924e61
RELEASED := $(LAB)/released/$(LAST_RELEASE)

.PHONY: build release static image dist bench bench-adoption scale demo test unit black-box e2e lint audit faults
.PHONY: e2e-binaries simulate cluster manifests compatibility lab-demo lab-test lab-lint lab-dist

build:
	cargo build --locked

# Creates the example, shows that nothing is left to do, and destroys it.
demo: build lab-demo
	"$(TFBRIDGE)" apply $(DEMO) --yes
	"$(TFBRIDGE)" plan $(DEMO) --detailed-exitcode
	"$(TFBRIDGE)" destroy $(DEMO) --yes

# With -j, the unit tests use what the black-box tests leave of the cores while they wait.
test: unit black-box

unit: build
	nice cargo test --locked

black-box: build lab-test
	"$(VENV)/pytest" -n $(WORKERS) $(PYTEST_ARGS)

# The image and the chart's pods under Docker.
e2e: e2e-binaries lab-test
	"$(VENV)/pytest" tests/e2e --verbose --static="$(TARGET)/e2e/tfbridge" --released="$(RELEASED)" $(PYTEST_ARGS)

# Each build leaves its binary in the usual place, so the usual one comes last.
e2e-binaries: $(RELEASED)/tfbridge
	cargo rustc $(STATIC)
	install -Ds "$(TARGET)/debug/tfbridge" "$(TARGET)/e2e/tfbridge"
	cargo build --locked

# The source of a release, and its binary. The checkout's own build has compiled most of the dependencies.
$(LAB)/released/%/tfbridge: | lab-test
	mkdir -p "$(@D)"
	git archive --output="$(@D).tar" $* && tar -xf "$(@D).tar" -C "$(@D)" && rm "$(@D).tar"
	cargo build --locked --manifest-path="$(@D)/Cargo.toml" --target-dir="$(TARGET)"
	install -s "$(TARGET)/debug/tfbridge" "$@"

$(RELEASED)/optimised: | $(RELEASED)/tfbridge
	cargo build --locked --release --manifest-path="$(@D)/Cargo.toml" --target-dir="$(TARGET)"
	install "$(TARGET)/release/tfbridge" "$@"

lint: lab-lint
	cargo fmt --check
	nice cargo clippy --locked --all-targets -- -D warnings
	PATH="$(VENV):$(LAB)/lint/bin:$$PATH" scripts/lint.sh

# The licences, bans and sources of deny.toml. With the crates in Cargo's cache, it needs no network.
audit: lab-lint
	cargo fetch --locked
	"$(LAB)/lint/bin/cargo-deny" $(AUDIT)

# Breaks the bridge COUNT times during changes, and counts remote objects against records.
faults: build lab-test
	PYTHONPATH=tests "$(VENV)/python" -m faults --seed $(SEED) --count $(COUNT) --rollouts $(ROLLOUTS)

# The engine and the drivers against a cloud in memory.
simulate:
	SEED=$(SEED) FAULTS=$(FAULTS) cargo test --locked --profile simulate --lib -- --include-ignored --nocapture \
	  many_faults simulation::cases

release:
	cargo build --locked --release

static:
	TFBRIDGE_COMMIT="$${TFBRIDGE_COMMIT:-$$(git --git-dir=.git describe --always --dirty --exclude='*')}" \
	  cargo rustc --release $(STATIC)

# BASE names a base image in place of the one from Debian's packages, and ENGINE another program than docker.
image: static
	scripts/image.sh "$(IMAGE)" "$(TARGET)/release/tfbridge"

dist: image lab-dist
	rm -rf dist
	PATH="$(LAB)/env/bin:$$PATH" scripts/dist.sh dist "$(TARGET)/release/tfbridge" "$(IMAGE)"

# Plans and applies beside OpenTofu and the bare provider calls.
bench: release lab-test
	TFBRIDGE="$(TARGET)/release/tfbridge" PYTHONPATH=tests "$(VENV)/python" benches/plan.py
	TFBRIDGE="$(TARGET)/release/tfbridge" PYTHONPATH=tests "$(VENV)/python" benches/terraform.py $(BENCH_ARGS)

# The search of `import` beside the provider's GenerateResourceConfig.
bench-adoption: build lab-test
	PYTHONPATH=tests "$(VENV)/python" benches/adoption.py

# The controller with many creates, readers, instances, tenants, objects and kinds.
scale: $(RELEASED)/optimised release lab-test
	TFBRIDGE="$(TARGET)/release/tfbridge" PYTHONPATH=tests "$(VENV)/python" benches/scale.py --released="$<" $(SCALE_ARGS)

# A throwaway control plane with the bridge, until Ctrl-C.
cluster: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/cluster.py

# The generated files of deploy/.
manifests: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/manifests.py

# The table of docs/reference/compatibility.md.
compatibility: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/compatibility.py

lab-demo lab-test lab-lint lab-dist: lab-%:
	python3 scripts/lab.py $*
