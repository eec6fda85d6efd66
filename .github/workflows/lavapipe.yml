# Runs the shaders on Mesa's software Vulkan driver, the slow tests, and the tests of the Python wheel.
# The tests of real scenes and of cooperative matrices are left to .ci/run, which has their data and driver.
name: lavapipe and Python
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
  CARGO_INCREMENTAL: 0
  CARGO_PROFILE_DEV_DEBUG: false
  XDG_RUNTIME_DIR: /tmp

jobs:
  test:
    runs-on: ubuntu-latest
    # Debian 12 has the Mesa that the tests are developed on, and a Chromium that is not a snap.
    container: rust:1.95.0-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install lavapipe, ffmpeg and Python
        run: scripts/install-packages mesa-vulkan-drivers libvulkan1 ffmpeg python3-venv python3-dev
      - uses: Swatinem/rust-cache@v2
      # CI stays set, so a missing adapter or program fails a test. tests/run would then demand the real scenes too.
      - name: Test the crate
        run: cargo test --locked --no-fail-fast -- --include-ignored --skip real_scenes --skip cooperative
      - name: Test the wheel
        run: tests/python/run
