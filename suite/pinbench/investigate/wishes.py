"""How a bisection on one node of a cluster says which builds it will probably want next."""

import os
from pathlib import Path

from pinbench.results.base import Record
from pinbench.system.files import write_atomically

WISHES_VARIABLE = "PINBENCH_WISHES"


class Wishes(Record):
    setups: list[str]
    """The one that it is building now is first."""
    beside: list[str]
    """The setups whose pins they share."""


def post_wishes(wishes: Wishes) -> None:
    if path := os.environ.get(WISHES_VARIABLE):
        write_atomically(Path(path), wishes.model_dump_json())


def read_wishes(path: Path) -> Wishes:
    return Wishes.model_validate_json(path.read_bytes()) if path.exists() else Wishes(setups=[], beside=[])
