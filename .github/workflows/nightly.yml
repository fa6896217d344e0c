name: Benchmarks

on:
  schedule:
    - cron: "41 2 * * *"
  workflow_dispatch:
    inputs:
      plan:
        description: The plan to run
        type: string
        default: pinbench.toml

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}

env:
  PLAN: ${{ inputs.plan || 'pinbench.toml' }} # a scheduled run has no inputs
  REGISTRY: ${{ vars.PINBENCH_REGISTRY || format('ghcr.io/{0}', github.repository) }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      builds: ${{ steps.matrix.outputs.builds }}
      rows: ${{ steps.matrix.outputs.rows }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install .
      - id: matrix
        run: |
          builds=$(pinbench matrix --plan "$PLAN" --builds)
          rows=$(pinbench matrix --plan "$PLAN")
          printf 'builds=%s\nrows=%s\n' "$builds" "$rows" >>"$GITHUB_OUTPUT"

  build:
    name: Build ${{ matrix.name }}
    needs: plan
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 360
    permissions:
      contents: read
      packages: write # later jobs and later runs pull the images
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.builds) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install .
      - name: Log in to GitHub's registry
        if: ${{ !vars.PINBENCH_REGISTRY }}
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - run: pinbench build --plan "$PLAN" --rows "$ROWS" --registry "$REGISTRY"
        env:
          ROWS: ${{ matrix.rows }}

  measure:
    name: Measure ${{ matrix.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' }} # one broken build costs only its own rows
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 1440 # a hosted runner stops at 360
    permissions:
      contents: read
      packages: write # a branch may have moved since it was built
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.rows) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install .
      - name: Log in to GitHub's registry
        if: ${{ !vars.PINBENCH_REGISTRY }}
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - run: pinbench run --plan "$PLAN" --rows "$ROWS" --registry "$REGISTRY"
        env:
          ROWS: ${{ matrix.rows }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: results-${{ strategy.job-index }}
          path: results/
          overwrite: true

  report:
    name: Report
    needs: [plan, measure]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Bring the earlier nights' results
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: results/
          key: results-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: results-
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: results-*
          merge-multiple: true
          path: results/
      - name: Keep tonight's with them, before anything else can fail
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: results/
          key: results-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install .
      - run: pinbench report results -o report.html -o report.md -o report.csv
      - if: ${{ !cancelled() }}
        run: cat report.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            report.*
            results/
          overwrite: true
