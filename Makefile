# Every target uses the debug build, so that the code is compiled once.

LAB := $(shell python3 scripts/lab.py path)
VENV := $(LAB)/venv/bin
export TFBRIDGE ?= $(abspath $(or $(CARGO_TARGET_DIR),target))/debug/tfbridge
# The lab has every provider that these targets use.
export TFBRIDGE_OFFLINE := 1
DEMO := examples/demo --plugin-dir "$(LAB)/demo/plugins" --state .tfbridge/demo
WORKERS ?= 3
PYTEST_ARGS ?=
SEED ?= 1
COUNT ?= 200

.PHONY: build demo test lint faults cluster manifests compatibility lab-demo lab-test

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
	PYTHONPATH=tests "$(VENV)/python" -m faults --seed $(SEED) --count $(COUNT)

# A throwaway control plane with the bridge, until Ctrl-C.
cluster: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/cluster.py

# The generated files of deploy/.
manifests: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/manifests.py

# The table of docs/compatibility.md.
compatibility: build lab-test
	PYTHONPATH=tests "$(VENV)/python" scripts/compatibility.py

lab-demo lab-test: lab-%:
	python3 scripts/lab.py $*
