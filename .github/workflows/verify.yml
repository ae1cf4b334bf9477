# The verifier, the keys and the accepted digests come from the base branch. The pull request is only read as data.
name: Verify results

on:
  pull_request:
    paths: ["leaderboard/results/**"]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 80 # beyond the reruns' own limit, so that the review is always written
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.base_ref }}
          path: base
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          path: proposed
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # PyPI's torch for Linux brings gigabytes of CUDA libraries.
      - run: pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
      - run: pip install "./base[transformers,open-clip]"
      - name: Verify and rerun, and write the review to the run's summary
        run: artbench review base proposed --minutes 60 >> "$GITHUB_STEP_SUMMARY"
