#!/usr/bin/env bash
# Lints the Python and shell files and the workflows. `make lint` runs it with the lab's tools on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

files() {
  git ls-files -z --cached --others --exclude-standard -- "$@"
}

ruff check .
ruff format --check .
files '*.py' ':!tests' | xargs -0 mypy tests/harness tests/faults tests/docker_node
files '*.sh' .ci/run | xargs -0 shellcheck
actionlint
