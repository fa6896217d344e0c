"""From a plan file to its rows. This needs no network, and gives the same rows on every machine."""

import contextlib
import dataclasses
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.builds.resolve import Resolved, target_and_variant
from pinbench.builds.setup import DEFAULT_SETUP, parse_setup
from pinbench.fleet.plan_file import read_plan
from pinbench.fleet.rows import Row, assignments, excludes
from pinbench.investigate.thresholds import Thresholds
from pinbench.measure.modes import device_name, offered_modes, with_each_mode
from pinbench.measure.settings import is_thread_count
from pinbench.measure.time_limits import TimeLimits
from pinbench.results.plan import Exclusion, Group
from pinbench.system.errors import UsageError, nearest
from pinbench.system.paths import cache_root
from pinbench.workloads.cases import check_names, expand
from pinbench.workloads.catalog import DEFAULT_SUITE
from pinbench.workloads.params import parse_assignments
from pinbench.workloads.selection import Selection, select
from pinbench.workloads.workload import Task, format_value, is_named

MOST_ROWS = 10_000
_SPANS = re.compile(r"\d{1,9}(-\d{1,9})?(,\d{1,9}(-\d{1,9})?)*")


class Plan:
    """Its paths count from its own folder, so its rows are used `inside` that."""

    def __init__(self, path: Path, options: SetupOptions | None = None) -> None:
        """The command's --set, --threads and --device beat the plan's."""
        self.path, self._folder = path, path.absolute().parent
        self._file = read_plan(path)
        self._options = options or SetupOptions()
        self._tasks: dict[tuple[str, tuple[str, ...]], list[Task]] = {}
        self._selections: dict[tuple[str, str | None], Selection] = {}
        self._settings: set[str] = set()
        with self.inside():
            self._groups = list(map(self._whole, self._file.group or [Group()]))
            every = list(self._every_row())
            with self._blaming("threshold"):
                self.thresholds = Thresholds(self._file.threshold or ())
                self.thresholds.check(self._workload_names) if self._is_listed else None
            for number, exclusion in enumerate(self._file.exclude, 1):
                self._check_exclusion(exclusion, every, f"[[exclude]] number {number}")
            self.rows = [dataclasses.replace(row, number=at) for at, row in enumerate(self._needed(every), 1)]
        if not self.rows:
            raise UsageError(f"{path}: Its exclusions leave nothing to measure.")

    def inside(self) -> contextlib.AbstractContextManager[None]:
        if os.environ.get("PINBENCH_CACHE"):
            os.environ["PINBENCH_CACHE"] = str(cache_root())  # it may be a relative path
        return contextlib.chdir(self._folder)

    def chosen_rows(self, typed: str | None) -> list[Row]:
        if typed is None:
            return self.rows
        is_list = _SPANS.fullmatch(typed := typed.replace(" ", ""))
        spans = [list(map(int, span.split("-"))) for span in typed.split(",")] if is_list else []
        if not (spans and all(1 <= span[0] <= span[-1] <= len(self.rows) for span in spans)):
            raise UsageError(f"--rows takes numbers from 1 to {len(self.rows)}, such as 1,4-6, not {typed!r}.")
        return [row for row in self.rows if any(span[0] <= row.number <= span[-1] for span in spans)]

    def for_comparing(self, profile: bool) -> tuple[Selection, tuple[str, ...]]:
        """Its cases and its values of --set, for two setups that it does not name."""
        group, *others = self._groups
        if others:
            raise UsageError(f"{self.path}: A comparison takes a plan with no [[group]], and this has several.")
        general = [each for each in self._file.exclude if not (each.setups or each.devices or each.threads)]
        with self.inside():
            selection = select(group.workloads or (), data=group.data)

        def keeps(task: Task) -> bool:
            return not any(excludes(exclusion, task) for exclusion in general)

        words = ["--plan", str(self.path), *["--profile"] * profile]
        chosen = dataclasses.replace(selection, keeps=keeps, profile=profile, words=words)
        return chosen, assignments(group.set)

    def _whole(self, group: Group) -> Group:
        file, options = self._file, self._options
        own = {name: value for name, value in group if value}
        merged = {name: getattr(file, name) for name in Group.model_fields} | own
        merged |= {"set": file.set | group.set | parse_assignments(options.set), "slurm": file.slurm | group.slurm}
        merged |= {"setups": merged["setups"] or [DEFAULT_SETUP], "workloads": merged["workloads"] or [DEFAULT_SUITE]}
        if options.threads:
            counts = list(map(str.strip, options.threads.split(",")))
            if not all(map(is_thread_count, counts)):
                raise UsageError(f"--threads takes whole numbers, such as 1,2, not {options.threads}.")
            merged["threads"] = list(map(int, counts))
        return group.model_copy(update=merged | ({"devices": [options.device]} if options.device else {}))

    def _every_row(self) -> Iterator[Row]:
        axes = list(map(_axes, self._groups))
        if sum(math.prod(map(len, each)) for each in axes) > MOST_ROWS:
            raise UsageError(f"{self.path}: It has over {MOST_ROWS:,} rows, which is the limit. Split it.")
        for number, (group, each) in enumerate(zip(self._groups, axes, strict=True), 1):
            table = f"[[group]] number {number}: " if self._file.group else ""
            rows = [
                Row(setup, device, threads, workload, group, self._file.exclude)
                for workload, setup, device, threads in itertools.product(*each)
            ]
            self._check_group(group, rows, table)
            yield from rows
        if self._is_listed:
            with self._blaming("set"):
                workloads = [task.workload for tasks in self._tasks.values() for task in tasks]
                for group in self._groups:
                    check_names(workloads, group.set, self._settings, "no setup")

    def _check_group(self, group: Group, rows: Sequence[Row], table: str) -> None:
        with self._blaming(f"{table}budget or timeout"):
            TimeLimits.parse(group.budget, group.timeout)
        for row in {row.workload: row for row in rows}.values():
            with self._blaming(f"{table}workloads"):
                self._selection(row)
            with self._blaming(f"{table}set"):
                self._listed_tasks(row)
        for row in {(row.typed_setup, row.typed_device): row for row in rows}.values():
            with self._blaming(f"{table}setups"):
                target, _ = target_and_variant(parse_setup(row.typed_setup, SetupOptions()))
                variants = target.file.variants.values()
                self._settings |= {*target.file.modes, *target.file.gpu_modes, *(n for v in variants for n in v.modes)}
            with self._blaming(f"{table}devices"):
                device_name(Resolved(row.setup, target, None, None))

    def _check_exclusion(self, exclusion: Exclusion, rows: Sequence[Row], table: str) -> None:
        """A misspelt one would exclude nothing, and say nothing."""
        with self._blaming(table):
            if not exclusion.model_fields_set:
                raise UsageError(f"It is empty. Give it some of {', '.join(Exclusion.model_fields)}.")
        distinct = {(row.typed_setup, row.typed_device, row.threads): row for row in rows}.values()
        choices = {
            "setups": [row.typed_setup for row in distinct],
            "devices": [] if self._options.device else [row.device for row in distinct],
            "threads": [] if self._options.threads else [str(row.threads or "the default") for row in distinct],
        }
        for key, known in choices.items():
            for value in getattr(exclusion, key) or () if known else ():
                if not any(row.is_covered_by(Exclusion(**{key: value})) for row in distinct):
                    raise UsageError(f"{self.path}: {table}: {key}: No row has {value!r}. {nearest(str(value), known)}")
        if not self._is_listed:
            return
        names = [*(row.workload for row in rows), *self._workload_names]
        for glob in exclusion.workloads or ():
            if not any(is_named(name, glob) for name in dict.fromkeys(names)):
                raise UsageError(f"{self.path}: {table}: workloads: No row has {glob!r}. {nearest(glob, names)}")
        params = [*(name for tasks in self._tasks.values() for task in tasks for name in task.params), *self._settings]
        for name in exclusion.set.keys() - params:
            raise UsageError(f"{self.path}: {table}: set: No case has {name!r}. {nearest(name, params)}")
        tasks = [task for tasks in self._tasks.values() for task in tasks]
        for name in exclusion.set.keys() - self._settings - parse_assignments(self._options.set).keys():
            for value in exclusion.set[name]:
                if not any(excludes(Exclusion(set={name: [value]}), task) for task in tasks):
                    advice = nearest(
                        format_value(value), (format_value(t.params[name]) for t in tasks if name in t.params)
                    )
                    raise UsageError(f"{self.path}: {table}: set: No case has {name}={format_value(value)}. {advice}")

    def _needed(self, rows: Sequence[Row]) -> Iterator[Row]:
        """Those with a case that is neither excluded nor in an earlier row."""
        seen: dict[object, set[str]] = {}
        for row in rows:
            general = [each for each in row.exclusions if row.is_covered_by(each)]
            if any(not each.set and row.workload in (each.workloads or [row.workload]) for each in general):
                continue
            with self._blaming(f"the row {row.name}"):
                resolved = Resolved(row.setup, *target_and_variant(row.setup), None)
                modes = offered_modes(resolved) if self._selection(row).built_in else {}
                with_each_mode(resolved) if modes else None
            settings = [each for each in resolved.setup.options.set if each.partition("=")[0] in modes]
            # A device that is named is the same as the default one.
            placed = dataclasses.replace(row, typed_device=row.device).setup
            earlier = seen.setdefault((str(placed), row.group.data, *settings), set())
            kept = (
                task for task in self._listed_tasks(row) if not any(excludes(e, task, row.workload) for e in general)
            )
            labels = {task.label for task in kept} | {str(each.path) for each in self._selection(row).asv_folders}
            if labels - earlier:
                yield dataclasses.replace(row, exclusions=general, measured_elsewhere=frozenset(labels & earlier))
            earlier |= labels

    def _selection(self, row: Row) -> Selection:
        if (key := (row.workload, row.group.data)) not in self._selections:
            self._selections[key] = row.selection
        return self._selections[key]

    def _listed_tasks(self, row: Row) -> list[Task]:
        """Without those of asv folders, which only a build can list."""
        with self._blaming("setups"):
            chosen = row.setup.options.set
        if (row.workload, chosen) not in self._tasks:
            self._tasks[row.workload, chosen] = expand(self._selection(row).workloads(()), parse_assignments(chosen))
        return self._tasks[row.workload, chosen]

    @property
    def _is_listed(self) -> bool:
        return not any(selection.asv_folders for selection in self._selections.values())

    @property
    def _workload_names(self) -> list[str]:
        return [task.workload.name for tasks in self._tasks.values() for task in tasks]

    @contextlib.contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            if str(error).startswith(f"{self.path}: "):
                raise
            raise UsageError(f"{self.path}: {key}: {error}") from None


def _axes(group: Group) -> tuple[Sequence[str], Sequence[str], Sequence[str | None], Sequence[int | None]]:
    unset = [None]
    return group.workloads or (), group.setups or (), group.devices or unset, group.threads or unset
