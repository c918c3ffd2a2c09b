# An example for .github/workflows/. Set the variable OPSCOPE_REPOSITORY to where you keep Opscope.
name: Speed
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  pull-requests: write
concurrency: # so that two jobs never write the comment, or the history, at once
  group: speed-${{ github.ref }}
jobs:
  opscope:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.OPSCOPE_REPOSITORY }}
          path: .opscope
      - if: github.event_name == 'push'
        uses: actions/cache/restore@v4
        with:
          path: speed.history
          key: speed-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: speed-history-
      - uses: ./.opscope/resources/ci
        with:
          run: python3 export.py
          model: model.onnx
          gates: --fail-slower 3% --fail-memory 10%
          history: speed.history
      - if: ${{ github.event_name == 'push' && !cancelled() }} # a failed gate belongs in it too
        uses: actions/cache/save@v4
        with:
          path: speed.history
          key: speed-history-${{ github.run_id }}-${{ github.run_attempt }}
