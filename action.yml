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
  only-build:
    description: Build the head and save the cache, and judge nothing. It is for pushes to the default branch.
    default: "false"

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
      # In a container job or on a self-hosted runner, this Python finds its library only through that variable.
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/pinbench"
        "$RUNNER_TEMP/pinbench/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
    - name: Write its launcher
      shell: bash
      # In a container job, the checkout belongs to another user.
      run: |
        cat >"$RUNNER_TEMP/run-pinbench" <<'END'
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        export PINBENCH_CACHE="$RUNNER_TEMP/pinbench-cache"
        at=${GIT_CONFIG_COUNT:-0}
        export GIT_CONFIG_COUNT=$((at + 1)) "GIT_CONFIG_KEY_$at=safe.directory" "GIT_CONFIG_VALUE_$at=$PWD"
        exec "$RUNNER_TEMP/pinbench/bin/pinbench" "$@"
        END
    - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |
          ${{ runner.temp }}/pinbench-cache/compiled
          ${{ runner.temp }}/pinbench-cache/compiler
          ${{ runner.temp }}/pinbench-cache/downloads
        key: pinbench-${{ runner.arch }}-${{ inputs.target }}-${{ github.sha }}
        restore-keys: pinbench-${{ runner.arch }}-${{ inputs.target }}-
    - name: Build
      if: ${{ inputs.only-build == 'true' }}
      shell: bash
      run: bash "$RUNNER_TEMP/run-pinbench" build --repo . -- "$TARGET@$HEAD $OPTIONS"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        TARGET: ${{ inputs.target }}
        OPTIONS: ${{ inputs.options }}
        HEAD: ${{ inputs.head }}
    - name: Compare
      if: ${{ inputs.only-build != 'true' }}
      shell: bash
      run: |
        bash "$RUNNER_TEMP/run-pinbench" compare --repo . -o "$RUNNER_TEMP/pinbench-gate/comparison.json" \
          ${WORKLOAD:+--workload "$WORKLOAD"} ${PLAN:+--plan "$PLAN"} ${THRESHOLD:+--threshold "$THRESHOLD"} \
          --budget "$BUDGET" --fail-on "$FAIL_ON" --accept "$ACCEPT" --accept-in "$DESCRIPTION" \
          -- "$TARGET@$BASE $OPTIONS" "$TARGET@$HEAD $OPTIONS"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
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
    # Also after a slowdown. What a pull request saves serves only itself, and what a push saves serves them all.
    - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: ${{ !cancelled() }}
      with:
        path: |
          ${{ runner.temp }}/pinbench-cache/compiled
          ${{ runner.temp }}/pinbench-cache/compiler
          ${{ runner.temp }}/pinbench-cache/downloads
        key: pinbench-${{ runner.arch }}-${{ inputs.target }}-${{ github.sha }}
    - name: Post the summary
      if: ${{ !cancelled() && inputs.only-build != 'true' }}
      shell: bash
      run: |
        cd "$RUNNER_TEMP/pinbench-gate"
        bash "$RUNNER_TEMP/run-pinbench" report comparison.json -o report.html -o report.md
        cat report.md >>"$GITHUB_STEP_SUMMARY"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      if: ${{ !cancelled() && inputs.only-build != 'true' }}
      with:
        name: pinbench-${{ github.job }}-${{ strategy.job-index }}
        path: ${{ runner.temp }}/pinbench-gate/
        overwrite: true
