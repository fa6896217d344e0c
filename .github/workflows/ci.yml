name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.session }}
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        session: [lint, tests, integration]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - if: matrix.session != 'lint'
        # Ubuntu restricts the user namespaces that keep a local build offline.
        run: |
          sudo apt-get update && sudo apt-get install -y docker-registry slurmctld slurmd slurm-client munge
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: pip install nox
      - run: nox -s "$SESSION"
        env:
          SESSION: ${{ matrix.session }}
