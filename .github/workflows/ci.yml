name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        targets: [lint audit, test, e2e]
    steps:
      - uses: actions/checkout@v4
        with:
          # `make e2e` builds the last release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make ${{ matrix.targets }}

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    # A new advisory is no fault of the change at hand.
    continue-on-error: true
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make audit AUDIT="check advisories"
