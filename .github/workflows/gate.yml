name: Gate

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # the description may accept a slowdown
  push:
    branches: [main] # for a cache that every pull request can read

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    name: Gate
    runs-on: ubuntu-latest # never a self-hosted one, since it runs the code of forks
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2
      - uses: ./ # zizmor: ignore[self-repository] actionlint does not know $/
        with:
          workload: tests/benchmarks/bench_host.py
          threshold: 5%
          only-build: ${{ github.event_name == 'push' }}
