"""The plan and the workflow that gate a repository's pull requests."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from pinbench.cluster.gate_action import PLACEHOLDER
from pinbench.cluster.plan_file import DEFAULT_PLAN

WORKFLOW = Path(".github/workflows/pinbench.yml")
THRESHOLD = "5%"

_PLAN = """\
# What pinbench measures. Paths count from this folder.
setups = ["project"]
workloads = [
{workloads}]
# The smallest slowdown that fails a pull request. Hosted runners are too noisy for much less.
threshold = "{threshold}"
"""
_WORKFLOW = """\
name: pinbench

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # the description may accept a slowdown
  push:
    branches: [{branch}] # only builds, for a cache that every pull request can read

permissions:
  contents: read

concurrency:
  group: ${{{{ github.workflow }}}}-${{{{ github.ref }}}}
  cancel-in-progress: true

jobs:
  benchmarks:
    name: Benchmarks
    runs-on: ubuntu-latest # never a self-hosted one, since it runs the code of forks
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2 # the merge and its base
{reminder}      - uses: {action}
        with:
          plan: {plan}
          only-build: ${{{{ github.event_name == 'push' }}}}
          # options: --extra test --with scipy # for what the benchmarks import besides the project
"""
_REMINDER = "      # PLACEHOLDER: replace it with OWNER/REPO@COMMIT of a copy of pinbench on GitHub.\n"


def gate_files(workloads: Sequence[str], branch: str, action: str) -> dict[Path, str]:
    """By their paths from the repository's top."""
    listed = "".join(f"    {_quoted(each)},\n" for each in workloads)
    pattern = re.sub(r"^!|\+", r"\\\g<0>", branch)  # git forbids a filter's other signs
    reminder = _REMINDER if action == PLACEHOLDER else ""
    return {
        DEFAULT_PLAN: _PLAN.format(workloads=listed, threshold=THRESHOLD),
        WORKFLOW: _WORKFLOW.format(branch=_quoted(pattern), reminder=reminder, action=action, plan=DEFAULT_PLAN),
    }


def with_action(workflow: str, action: str) -> str:
    """In its placeholder's place."""
    return workflow.replace(_REMINDER, "").replace(PLACEHOLDER, action)


def _quoted(text: str) -> str:
    """JSON's string of printable text is TOML's and YAML's too."""
    return json.dumps(text, ensure_ascii=False)
