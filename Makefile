# Every target but the benchmarks and the simulation uses the debug build, so that the code is compiled once.

LAB := $(shell python3 scripts/lab.py path)
VENV := $(LAB)/venv/bin
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
export TFBRIDGE ?= $(TARGET)/debug/tfbridge
# The lab has every provider that these targets use.
export TFBRIDGE_OFFLINE := 1
DEMO := examples/demo --plugin-dir "$(LAB)/demo/plugins" --state .tfbridge/demo
WORKERS ?= 3
PYTEST_ARGS ?=
SCALE_ARGS ?=
SEED ?= 1
COUNT ?= 200
ROLLOUTS ?= 8
FAULTS ?= 1000000

.PHONY: build release bench bench-adoption scale demo test lint faults simulate cluster manifests compatibility lab-demo lab-test

build:
	cargo build --locked

# Creates the example, shows that nothing is left to do, and destroys it.
demo: build lab-demo
	"$(TFBRIDGE)" apply $(DEMO) --yes
	"$(TFBRIDGE)" plan $(DEMO) --detailed-exitcode
	"$(TFBRIDGE)" destroy $(DEMO) --yes

test: build lab-test
	cargo test --locked
	"$(VENV)/pytest" -n $(WORKERS) $(PYTEST_ARGS)

lint: lab-test
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	PATH="$(VENV):$$PATH" scripts/lint.sh

# Breaks the bridge COUNT times during changes, and counts remote objects against records.
faults: build lab-test
	PYTHONPATH=tests "$(VENV)/python" -m faults --seed $(SEED) --count $(COUNT) --rollouts $(ROLLOUTS)

# The engine and the drivers against a cloud in memory.
simulate:
	SEED=$(SEED) FAULTS=$(FAULTS) cargo test --locked --profile simulate --lib many_faults -- --ignored --nocapture

release:
	cargo build --locked --release

# Plans beside OpenTofu and the bare provider calls.
bench: release lab-test
	TFBRIDGE="$(TARGET)/release/tfbridge" PYTHONPATH=tests "$(VENV)/python" benches/plan.py

# The search of `import` beside the provider's GenerateResourceConfig.
bench-adoption: build lab-test
	PYTHONPATH=tests "$(VENV)/python" benches/adoption.py

# The controller at 1,000 and 10,000 objects, and with 200 kinds.
scale: release lab-test
	TFBRIDGE="$(TARGET)/release/tfbridge" PYTHONPATH=tests "$(VENV)/python" benches/scale.py $(SCALE_ARGS)

# A throwaway control plane with the bridge, until Ctrl-C.
cluster: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/cluster.py

# The generated files of deploy/.
manifests: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/manifests.py

# The table of docs/reference/compatibility.md.
compatibility: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/compatibility.py

lab-demo lab-test: lab-%:
	python3 scripts/lab.py $*
