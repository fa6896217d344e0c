"""The JSON Schemas, generated from the models. `nox -s schemas` writes them."""

import json

from pinbench.results.base import Record
from pinbench.results.bisection import Bisection
from pinbench.results.comparison import Comparison
from pinbench.results.explanation import Explanation
from pinbench.results.plan import PlanFile
from pinbench.results.run import Run, Runs
from pinbench.system.files import write_atomically
from pinbench.system.paths import SCHEMAS

Document = Run | Runs | Comparison | Bisection | Explanation
MODELS: dict[str, type[Document]] = {
    "run": Run,
    "runs": Runs,
    "comparison": Comparison,
    "bisection": Bisection,
    "explanation": Explanation,
}
FORMATS: dict[str, type[Record]] = {**MODELS, "plan": PlanFile}


def schema_text(kind: str) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | FORMATS[kind].model_json_schema()
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    for name in FORMATS:
        write_atomically(SCHEMAS / f"{name}.schema.json", schema_text(name))
