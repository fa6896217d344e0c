name: pinbench gate
description: Measure a pull request against its base, in pairs on one runner, and fail if it is slower.

inputs:
  workload:
    description: A file of bench_* functions, an asv folder, a suite or a glob. Or give a plan.
    default: ""
  plan:
    description: A plan, whose workloads, params, exclusions and thresholds are used.
    default: ""
  target:
    description: What the checkout is built as, such as project or mxnet:openblas.
    default: project
  options:
    description: Options of both setups, such as --python 3.12 --with scipy.
    default: ""
  base:
    description: A pull request is checked out as a merge, whose first parent is its base.
    default: HEAD^1
  head:
    description: The commit to judge.
    default: HEAD
  threshold:
    description: The smallest change that matters. The default is the plan's, or 2%.
    default: ""
  budget:
    description: Measuring time.
    default: 15m
  fail-on:
    description: The verdicts that fail the gate.
    default: slower
  accept:
    description: Cases whose slowdown was intended, one on each line.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.11"
        update-environment: false
    - name: Install pinbench
      shell: bash
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/pinbench"
        "$RUNNER_TEMP/pinbench/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
    - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |
          ${{ runner.temp }}/pinbench-cache/compiled
          ${{ runner.temp }}/pinbench-cache/compiler
          ${{ runner.temp }}/pinbench-cache/downloads
        key: pinbench-${{ inputs.target }}-${{ github.sha }}
        restore-keys: pinbench-${{ inputs.target }}-
    - name: Compare
      shell: bash
      run: |
        "$RUNNER_TEMP/pinbench/bin/pinbench" compare --repo . -o "$RUNNER_TEMP/pinbench-gate/comparison.json" \
          ${WORKLOAD:+--workload "$WORKLOAD"} ${PLAN:+--plan "$PLAN"} ${THRESHOLD:+--threshold "$THRESHOLD"} \
          --budget "$BUDGET" --fail-on "$FAIL_ON" --accept "$ACCEPT" --accept-in "$DESCRIPTION" \
          -- "$TARGET@$BASE $OPTIONS" "$TARGET@$HEAD $OPTIONS"
      env:
        PINBENCH_CACHE: ${{ runner.temp }}/pinbench-cache
        WORKLOAD: ${{ inputs.workload }}
        PLAN: ${{ inputs.plan }}
        TARGET: ${{ inputs.target }}
        OPTIONS: ${{ inputs.options }}
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        THRESHOLD: ${{ inputs.threshold }}
        BUDGET: ${{ inputs.budget }}
        FAIL_ON: ${{ inputs.fail-on }}
        ACCEPT: ${{ inputs.accept }}
        DESCRIPTION: ${{ github.event.pull_request.body }}
    - name: Post the summary
      if: ${{ !cancelled() }}
      shell: bash
      run: |
        cd "$RUNNER_TEMP/pinbench-gate"
        "$RUNNER_TEMP/pinbench/bin/pinbench" report comparison.json -o report.html -o report.md
        cat report.md >>"$GITHUB_STEP_SUMMARY"
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      if: ${{ !cancelled() }}
      with:
        name: pinbench-${{ github.job }}-${{ strategy.job-index }}
        path: ${{ runner.temp }}/pinbench-gate/
        overwrite: true
