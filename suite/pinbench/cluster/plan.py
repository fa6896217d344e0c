"""From a plan file to its rows. This needs no network, and gives the same rows on every machine."""

import contextlib
import dataclasses
import itertools
import json
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinbench.build.resolve import Resolved, target_and_variant
from pinbench.cluster.plan_file import Exclusion, Group, read_plan
from pinbench.cluster.rows import PlanRow, durations, excludes
from pinbench.measure.settings import offered_modes, with_each_mode
from pinbench.request import Request
from pinbench.request.setup import DEFAULT_SETUP, Setup, SetupOptions, parse_setup
from pinbench.request.values import Thresholds, format_value, is_named, parse_device, write_assignments, write_rows
from pinbench.system.cache import cache_root
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads import Task, check_names, expand
from pinbench.workloads.catalog import DEFAULT_SUITE
from pinbench.workloads.selection import Selection, select

MOST_ROWS = 10_000


class Plan:
    """Its paths count from its own folder, so its rows are used `inside` that."""

    def __init__(self, path: Path, options: SetupOptions | None = None) -> None:
        """The command's --set, --threads and --device beat the plan's."""
        self.path, self._folder = path, path.absolute().parent
        self._file = read_plan(path)
        self._options = options or SetupOptions()
        self._tasks: dict[tuple[str, str], list[Task]] = {}
        self._selections: dict[tuple[str, str | None], Selection] = {}
        self._settings: set[str] = set()
        with self.inside():
            self._groups = list(map(self._whole, self._file.group or [Group()]))
            every = list(self._every_row())
            with self._blaming("threshold"):
                self.thresholds = Thresholds.parse(self._file.threshold or ())
                if self._is_listed:
                    self.thresholds.check(task.workload.name for task in self._every_task)
            for number, exclusion in enumerate(self._file.exclude, 1):
                with self._blaming(f"[[exclude]] number {number}"):
                    self._check_exclusion(exclusion, every)
            self.rows = [dataclasses.replace(row, number=at) for at, row in enumerate(self._needed(every), 1)]
        if not self.rows:
            raise UsageError(f"{path}: Its exclusions leave nothing to measure.")

    def inside(self) -> contextlib.AbstractContextManager[None]:
        if os.environ.get("PINBENCH_CACHE"):
            os.environ["PINBENCH_CACHE"] = str(cache_root())  # it may be a relative path
        return contextlib.chdir(self._folder)

    def chosen_rows(self, spans: Sequence[range]) -> list[PlanRow]:
        last = len(self.rows)
        if any(span[-1] > last for span in spans):
            raise UsageError(f"--rows takes numbers from 1 to {last}, such as 1,4-6, not {write_rows(spans)!r}.")
        return [row for row in self.rows if not spans or any(row.number in span for span in spans)]

    def for_comparing(self, request: Request) -> tuple[Request, Selection]:
        """With its cases, its thresholds and its values of --set, for two setups that it does not name."""
        group, *others = self._groups
        if others:
            raise UsageError(f"{self.path}: A comparison takes a plan with no [[group]], and this has several.")
        general = [each for each in self._file.exclude if not (each.setups or each.devices or each.threads)]
        with self.inside():
            selection = select(group.workloads or (), data=group.data)

        def keeps(task: Task) -> bool:
            return not any(excludes(exclusion, task) for exclusion in general)

        def with_values(setup: Setup) -> Setup:
            options = dataclasses.replace(setup.options, set=group.set | setup.options.set)
            return dataclasses.replace(setup, options=options)

        setups, thresholds = tuple(map(with_values, request.setups)), request.threshold.over(self.thresholds)
        chosen = dataclasses.replace(selection, keeps=keeps, profile=request.profile)
        return dataclasses.replace(request, setups=setups, threshold=thresholds), chosen

    def _whole(self, group: Group) -> Group:
        file, options = self._file, self._options
        own = {name: value for name, value in group if value}
        merged = {name: getattr(file, name) for name in Group.model_fields} | own
        merged |= {"set": file.set | group.set | options.set, "slurm": file.slurm | group.slurm}
        merged |= {"setups": merged["setups"] or [DEFAULT_SETUP], "workloads": merged["workloads"] or [DEFAULT_SUITE]}
        merged |= {"threads": list(options.threads)} if options.threads else {}
        return group.model_copy(update=merged | ({"devices": [options.device]} if options.device else {}))

    def _every_row(self) -> Iterator[PlanRow]:
        axes = list(map(_axes, self._groups))
        if sum(math.prod(map(len, each)) for each in axes) > MOST_ROWS:
            raise UsageError(f"{self.path}: It has over {MOST_ROWS:,} rows, which is the limit. Split it.")
        for number, (group, each) in enumerate(zip(self._groups, axes, strict=True), 1):
            table = f"[[group]] number {number}: " if self._file.group else ""
            with self._blaming(f"{table}setups"):
                parsed = {text: parse_setup(text, SetupOptions(set=group.set)) for text in group.setups or ()}
            rows = [
                PlanRow(setup, parsed[setup], device, threads, workload, group, self._file.exclude)
                for workload, setup, device, threads in itertools.product(*each)
            ]
            self._check_group(group, rows, table)
            yield from rows
        if self._is_listed:
            with self._blaming("set"):
                workloads = [task.workload for task in self._every_task]
                for group in self._groups:
                    check_names(workloads, group.set, self._settings, "no setup")

    def _check_group(self, group: Group, rows: Sequence[PlanRow], table: str) -> None:
        with self._blaming(f"{table}budget or timeout"):
            durations(group)
        with self._blaming(f"{table}devices"):
            list(map(parse_device, group.devices or ()))
        for row in {row.workload: row for row in rows}.values():
            with self._blaming(f"{table}workloads"):
                self._selection(row)
            with self._blaming(f"{table}set"):
                self._listed_tasks(row)
        for row in {row.typed_setup: row for row in rows}.values():
            with self._blaming(f"{table}setups"):
                target, _ = target_and_variant(row.parsed)
                variants = target.file.variants.values()
                self._settings |= {*target.file.modes, *target.file.gpu_modes, *(n for v in variants for n in v.modes)}

    def _check_exclusion(self, exclusion: Exclusion, rows: Sequence[PlanRow]) -> None:
        """A misspelt one would exclude nothing, and say nothing."""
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
                    raise UsageError(f"{key}: No row has {value!r}. {nearest(str(value), known)}")
        if not self._is_listed:
            return
        tasks = self._every_task
        names = [*(row.workload for row in rows), *(task.workload.name for task in tasks)]
        for glob in exclusion.workloads or ():
            if not any(is_named(name, glob) for name in dict.fromkeys(names)):
                raise UsageError(f"workloads: No row has {glob!r}. {nearest(glob, names)}")
        params = [*(name for task in tasks for name in task.params), *self._settings]
        for name in exclusion.set.keys() - params:
            raise UsageError(f"set: No case has {name!r}. {nearest(name, params)}")
        for name in exclusion.set.keys() - self._settings - self._options.set.keys():
            for value in exclusion.set[name]:
                if not any(excludes(Exclusion(set={name: [value]}), task) for task in tasks):
                    taken = (format_value(task.params[name]) for task in tasks if name in task.params)
                    typed = format_value(value)
                    raise UsageError(f"set: No case has {name}={typed}. {nearest(typed, taken)}")

    def _needed(self, rows: Sequence[PlanRow]) -> Iterator[PlanRow]:
        """Those with a case that is neither excluded nor in an earlier row."""
        seen: dict[object, set[str]] = {}
        for row in rows:
            general = [each for each in row.exclusions if row.is_covered_by(each)]
            if any(not each.set and row.workload in (each.workloads or [row.workload]) for each in general):
                continue
            with self._blaming(f"the row {row.name}"):
                resolved = Resolved(row.setup, *target_and_variant(row.setup), None)
                modes = offered_modes(resolved) if self._selection(row).built_in else {}
                if modes:
                    with_each_mode(resolved)  # it refuses a value that no mode has
            chosen = resolved.setup.options.set
            settings = write_assignments({name: values for name, values in chosen.items() if name in modes})
            # A device that is named is the same as the default one.
            placed = dataclasses.replace(row, typed_device=row.device).setup
            earlier = seen.setdefault((str(placed), row.group.data, *settings), set())
            tasks = self._listed_tasks(row)
            kept = (task for task in tasks if not any(excludes(each, task, row.workload) for each in general))
            labels = {task.label for task in kept} | {str(each.path) for each in self._selection(row).unlisted}
            if labels - earlier:
                yield dataclasses.replace(row, exclusions=general, measured_elsewhere=frozenset(labels & earlier))
            earlier |= labels

    def _selection(self, row: PlanRow) -> Selection:
        if (key := (row.workload, row.group.data)) not in self._selections:
            self._selections[key] = row.selection
        return self._selections[key]

    def _listed_tasks(self, row: PlanRow) -> list[Task]:
        """Without those that only a build can list."""
        chosen = row.parsed.options.set
        if (key := (row.workload, json.dumps(chosen))) not in self._tasks:
            self._tasks[key] = expand(self._selection(row).workloads(()), chosen)
        return self._tasks[key]

    @property
    def _is_listed(self) -> bool:
        return not any(selection.unlisted for selection in self._selections.values())

    @property
    def _every_task(self) -> list[Task]:
        return [task for tasks in self._tasks.values() for task in tasks]

    @contextlib.contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise UsageError(f"{self.path}: {key}: {error}") from None


def _axes(group: Group) -> tuple[Sequence[str], Sequence[str], Sequence[str | None], Sequence[int | None]]:
    unset = [None]
    return group.workloads or (), group.setups or (), group.devices or unset, group.threads or unset
