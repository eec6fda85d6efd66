# Scores a checkpoint on the runner's GPU, or else on its CPU, and fails if a view got worse.
# Copy this file to .github/workflows/.
# It expects raybatch's source in tools/raybatch, a checkpoint, a dataset, and the report.json of a good run.
name: validate the checkpoint
on: [push, pull_request]

permissions:
  contents: read

jobs:
  evaluate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
          submodules: true
      # raybatch is compiled only when its source has changed.
      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/raybatch
          key: raybatch-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('tools/raybatch/Cargo.*', 'tools/raybatch/src/**', 'tools/raybatch/shaders/**', 'tools/raybatch/assets/**') }}
      - name: Install raybatch
        if: steps.cache.outputs.cache-hit != 'true'
        run: |
          rustup update stable
          cargo install --locked --path tools/raybatch --root ~/raybatch
      - run: echo ~/raybatch/bin >> "$GITHUB_PATH"
      # Give --downscale the factor that the model was trained at, and save time by taking fewer views. At a smaller
      # size, aliasing makes up most of a NeRF's error, and a model that is several decibels worse would pass.
      - name: Score the test views
        run: >
          raybatch eval --model checkpoints/lego --data data/lego --every 50 --downscale 2
          --memory 256MiB --strict
          --baseline checkpoints/baseline.json --max-drop 0.1 --junit scores/gates.xml --out scores
      - name: Summarise
        if: always()
        run: cat scores/scores.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: scores
