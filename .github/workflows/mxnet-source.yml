name: MXNet from source

on:
  workflow_dispatch:
    inputs:
      ref:
        description: The commit of MXNet to compile and measure
        type: string
        required: true
        default: "48749a5"
  schedule:
    - cron: "23 4 3 * *"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ inputs.ref }}

jobs:
  bench:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install nox
      - name: Compile and measure
        timeout-minutes: 345 # less than the job's, so that the logs of a slow build are still uploaded
        run: |
          if [[ ! $MXNET_REF =~ ^[A-Za-z0-9][A-Za-z0-9._/-]*$ ]]; then
            echo "::error::The ref must be a commit, a tag or a branch, such as 48749a5."
            exit 2
          fi
          # A step that times out may be killed before pinbench has kept the build's log.
          mkdir -p "$PINBENCH_CACHE/logs"
          while sleep 20; do
            cp "$PINBENCH_CACHE"/compiling/*/build.log "$PINBENCH_CACHE/logs/so-far.log" 2>/dev/null || true
          done &
          copier=$!
          trap 'kill "$copier"' EXIT
          nox -s bench -- --commit "$MXNET_REF" --from source
        env:
          MXNET_REF: ${{ inputs.ref || '48749a5' }} # a scheduled run has no inputs
          PINBENCH_CACHE: ${{ runner.temp }}/pinbench
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: results
          path: results/
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: build-logs
          path: ${{ runner.temp }}/pinbench/logs/
