"""`pinbench matrix`."""

import json
from pathlib import Path

from pinbench.fleet.matrix import build_matrix, measuring_matrix
from pinbench.fleet.plan import Plan
from pinbench.fleet.plan_file import DEFAULT_PLAN
from pinbench.system.errors import UsageError


def main(*, file: Path | None, plan: Path | None, builds: bool) -> int:
    if file and plan and file != plan:
        raise UsageError(f"{file} and --plan {plan} name different plans. Give only one.")
    whole = Plan(file or plan or DEFAULT_PLAN)
    with whole.inside():
        print(json.dumps({"include": (build_matrix if builds else measuring_matrix)(whole.rows)}))
    return 0
