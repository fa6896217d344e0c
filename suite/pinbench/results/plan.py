"""A plan file, which users write."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, StringConstraints

from pinbench.results.base import Record

Text = Annotated[str, StringConstraints(min_length=1, pattern=r"^[^\x00-\x1f]*$")]
Threads = Annotated[int, Field(ge=1, le=4096)]


def _one_or_several(item: Any) -> BeforeValidator:
    either = item | list[item]
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value], json_schema_input_type=either)


Texts = Annotated[list[Text], _one_or_several(Text), Field(min_length=1)]
ThreadCounts = Annotated[list[Threads], _one_or_several(Threads), Field(min_length=1)]
Values = Annotated[list[JsonValue], _one_or_several(str | int | float | bool), Field(min_length=1)]


class Table(Record):
    model_config = ConfigDict(strict=True)


class Exclusion(Table):
    """Leaves out the cases that match every key of it."""

    setups: Texts | None = None
    """Globs of setups, as the plan spells them."""
    workloads: Texts | None = None
    """Suites, names or globs."""
    devices: Texts | None = None
    threads: ThreadCounts | None = None
    set: dict[Text, Values] = {}


class Group(Table):
    """Every setup, on every device, with every thread count, on every workload."""

    setups: Texts | None = None
    workloads: Texts | None = None
    devices: Texts | None = None
    threads: ThreadCounts | None = None
    set: dict[Text, Values] = {}
    """The values of params and settings. A name counts wherever it is known."""
    data: Text | None = None
    budget: Text | None = None
    """Measuring time for each row."""
    timeout: Text | None = None
    runner: Texts | None = None
    """The labels of the GitHub runner for rows on CPUs."""
    gpu_runner: Texts | None = None
    slurm: dict[Annotated[str, StringConstraints(pattern=r"^[a-z][a-z_-]*$")], Text | int | bool] = {}
    """Long options of sbatch."""


class PlanFile(Group):
    """Its own keys are the defaults of its groups. With no groups, it is one."""

    schema_version: Literal[1] = 1
    threshold: Texts | None = None
    """As --threshold takes them."""
    group: list[Group] = []
    exclude: list[Exclusion] = []
