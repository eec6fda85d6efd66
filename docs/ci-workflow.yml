# Scores a checkpoint on a hosted runner, which has no GPU, and fails if a view got worse.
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
      - name: Install raybatch
        run: |
          rustup update stable
          cargo install --locked --path tools/raybatch
      # Give --downscale the factor that the model was trained at, and save time by taking fewer views. At a smaller
      # size, aliasing makes up most of a NeRF's error, and a model that is several decibels worse would pass.
      - name: Score the test views
        run: >
          raybatch eval --model checkpoints/lego --data data/lego --every 50 --downscale 2
          --device cpu --memory 256MiB --strict
          --baseline checkpoints/baseline.json --max-drop 0.1 --junit scores/gates.xml --out scores
      - name: Summarise
        if: always()
        run: cat scores/scores.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: scores
