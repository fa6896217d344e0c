"""The JSON Schemas, generated from the models. `nox -s schemas` writes them."""

import json

from pinbench.cluster.plan_file import PlanFile
from pinbench.results import Record
from pinbench.results.store import MODELS
from pinbench.system import SCHEMAS
from pinbench.system.files import write_atomically

FORMATS: dict[str, type[Record]] = {**MODELS, "plan": PlanFile}


def schema_text(kind: str) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | FORMATS[kind].model_json_schema()
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    for name in FORMATS:
        write_atomically(SCHEMAS / f"{name}.schema.json", schema_text(name))
