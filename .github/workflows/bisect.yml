name: Bisect

on:
  workflow_dispatch:
    inputs:
      old:
        description: The setup before the change, such as mxnet@1.4.1
        type: string
        required: true
      new:
        description: The setup after it, such as mxnet@1.5.0
        type: string
        required: true
      workload:
        description: A suite, a workload or a file
        type: string
        required: true
      threshold:
        description: The smallest change that matters
        type: string
        default: 2%
      runner:
        description: The runner's label
        type: string
        default: ubuntu-latest

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.run_id }}

env:
  REGISTRY: ${{ vars.PINBENCH_REGISTRY || format('ghcr.io/{0}', github.repository) }}

jobs:
  bisect:
    name: Bisect
    runs-on: ${{ inputs.runner }}
    timeout-minutes: 1440 # a hosted runner stops at 360
    permissions:
      contents: read
      packages: write # the next bisection pulls what this one builds
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install .
      - name: Log in to GitHub's registry
        if: ${{ !vars.PINBENCH_REGISTRY }}
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - run: pinbench bisect --workload "$WORKLOAD" --threshold "$THRESHOLD" --registry "$REGISTRY" -- "$OLD" "$NEW"
        env:
          OLD: ${{ inputs.old }}
          NEW: ${{ inputs.new }}
          WORKLOAD: ${{ inputs.workload }}
          THRESHOLD: ${{ inputs.threshold }}
      - if: always()
        run: |
          pinbench report results -o report.html -o report.md
          cat report.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: bisection
          path: |
            report.html
            results/
