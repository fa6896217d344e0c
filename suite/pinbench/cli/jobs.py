"""Running a job that measures, and showing its document even if it is cut short."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pinbench.fleet.commands import Job
from pinbench.measure.journal import CUT_SHORT
from pinbench.results import store
from pinbench.results.schema import Document
from pinbench.system import progress
from pinbench.system.errors import PinbenchError

Kind = TypeVar("Kind", bound=Document)


def run_and_show(job: Job[Kind], print_tables: Callable[[Kind], None], output: Path, as_json: bool) -> Kind:
    try:
        document = job.run()
    except (KeyboardInterrupt, PinbenchError):
        if unfinished := job.document:
            progress.clear()
            show(unfinished, print_tables, output, as_json)
            progress.say(CUT_SHORT + " The same command goes on from here." * job.can_resume)
        raise
    show(document, print_tables, output, as_json)
    return document


def show(document: Kind, print_tables: Callable[[Kind], None], output: Path, as_json: bool) -> None:
    if as_json:
        print(store.to_json(document), end="")
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        print_tables(document)
    progress.say(f"Result: {output}")
