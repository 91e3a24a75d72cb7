name: Set up
description: Installs what the make targets need, and restores the caches
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - shell: bash
      run: |
        rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
        rustup default 1.95
        sudo apt-get update
        sudo apt-get install --yes mmdebstrap debian-archive-keyring
        # mmdebstrap makes a user namespace, which Ubuntu forbids by default.
        sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - uses: Swatinem/rust-cache@v2
