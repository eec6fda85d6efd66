# Lints the code and runs plain `cargo test` on Linux, macOS and Windows. It needs no GPU and no data.
name: platforms
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # This is Cargo.toml's rust-version. Pinning it also keeps a new clippy from failing an unrelated change.
  RUSTUP_TOOLCHAIN: 1.95.0
  CARGO_INCREMENTAL: 0
  CARGO_PROFILE_DEV_DEBUG: false

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      - uses: Swatinem/rust-cache@v2
      - name: Check the formatting
        run: cargo fmt --all --check
      - name: Lint the library, the command and the Python module
        run: cargo clippy --locked --features python -- -D warnings
      - name: Lint the library without the command line
        run: cargo clippy --locked --no-default-features --lib -- -D warnings
      - name: Lint the tests and examples
        if: runner.os == 'Linux'
        run: cargo clippy --locked --all-targets --features python -- -D warnings
      # GitHub sets CI, which makes a test fail if it lacks a program such as ffmpeg. This job installs none.
      - name: Test
        run: |
          unset CI
          cargo test --locked --no-fail-fast
