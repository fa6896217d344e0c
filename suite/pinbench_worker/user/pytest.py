"""A test of pytest-benchmark or pytest-codspeed. pytest collects it and sets it up; pinbench times its call."""

import contextlib
import functools
import importlib
import importlib.machinery
import io
import os
import re
import sys
from typing import Any, Callable, Dict, List, Optional, Sequence

from pinbench_worker import stopwatch
from pinbench_worker.protocol import Listed, PytestSpec
from pinbench_worker.user.built_files import complete_copy
from pinbench_worker.user.callable import Call
from pinbench_worker.user.repeating.work import Plain
from pinbench_worker.user.step import Function, Step
from pinbench_worker.work import Cases, Failure, Reached, Unsupported, Work

_FIXTURES = {"benchmark": "pytest_benchmark.fixture", "codspeed_benchmark": "pytest_codspeed.plugin"}
_OF_TESTS = re.compile(r"bench|perf|^tests?$|^testing$")


def list_benchmarks(spec: PytestSpec) -> List[Listed]:
    plugin = _Plugin(spec)
    _run(spec, ["--collect-only"], plugin)
    with_fixture = [item for item in plugin.items if _has_fixture(item)]
    # To pytest-benchmark the mark only holds options, and to pytest-codspeed it makes a whole test a benchmark.
    marks_count = "pytest_codspeed" in sys.modules or not with_fixture
    chosen = [item for item in plugin.items if _has_fixture(item) or (marks_count and _has_mark(item))]
    names = [*map(plugin.name_of, chosen), *plugin.skipped]
    return [
        Listed(name=name, params={}, files=[name.partition("::")[0]], is_figure=False, unit=None, timer=None)
        for name in names
    ]


def enclose(cases: Cases, is_plain: bool, reached: Reached) -> None:
    plugin = _Measuring(cases, is_plain, reached)
    _run(cases.specs[0], [], plugin)
    if not plugin.is_measured:
        found = "it never calls its benchmark" if plugin.items else "pytest does not find it this time"
        raise Unsupported("skipped: " + next(iter(plugin.skipped.values())) if plugin.skipped else found)


def _run(spec: PytestSpec, options: Sequence[str], plugin: "_Plugin") -> None:
    complete_copy(spec, replaces=False)
    root, settings = os.path.abspath(spec["folder"]), os.path.abspath("pytest.ini")
    with open(settings, "w") as stream:
        stream.write("[pytest]\n")
    sys.path[:] = map(os.path.abspath, sys.path)
    os.chdir(os.path.join(spec["copy"], spec["current_folder"]) if spec["current_folder"] else root)
    files = [os.path.join(root, file) for file in spec["files"]]
    sys.meta_path.insert(0, _FromBuild(spec["modules"], files))
    own = ["-c", settings, "--rootdir", root, "--confcutdir", root, "-p", "no:cacheprovider", "-s", "-q", "--tb=short"]
    pytest, complaints = importlib.import_module("pytest"), io.StringIO()
    with contextlib.ExitStack() as starting:
        # Before its session starts, pytest only prints what went wrong.
        starting.enter_context(contextlib.redirect_stderr(complaints))
        plugin.on_start = starting.close
        pytest.main([*files, *own, *spec["options"], *options], plugins=[plugin])
    if plugin.error:
        raise plugin.error
    if not plugin.has_started:
        raise Failure("pytest did not start: {}".format(complaints.getvalue().strip()[-500:]))


def _has_fixture(item: Any) -> bool:
    return not _FIXTURES.keys().isdisjoint(getattr(item, "fixturenames", ()))


def _has_mark(item: Any) -> bool:
    return any(map(item.get_closest_marker, _FIXTURES))


class _Plugin:
    on_start: Callable[[], None]

    def __init__(self, spec: PytestSpec) -> None:
        self._copy = os.path.join(os.path.abspath(spec["copy"]), "")
        self.items: List[Any] = []
        self.skipped: Dict[str, str] = {}
        self.error: Optional[BaseException] = None
        self.has_started = False

    def name_of(self, item: Any) -> str:
        """A parameter may be a path in the copy, which lies elsewhere on each side."""
        return str(item.nodeid).replace(self._copy, "")

    def pytest_sessionstart(self) -> None:
        self.has_started = True
        self.on_start()

    def pytest_collection_finish(self, session: Any) -> None:
        self.items = list(session.items)

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped:
            self.skipped[self.name_of(report)] = re.sub(
                "^Skipped: ", "", getattr(report, "wasxfail", None) or _reason(report)
            )

    pytest_runtest_logreport = pytest_collectreport

    def pytest_exception_interact(self, call: Any) -> None:
        error = call.excinfo.value
        error = (error.__cause__ or error) if type(error).__name__ == "CollectError" else error
        if not isinstance(error, Exception):  # pytest.fail
            error = Failure("The test failed: {}".format(error))
        elif type(error).__name__ == "FixtureLookupError":
            error = Failure(
                "There is no fixture {!r}. If a plug-in has it, add that with --with.".format(vars(error)["argname"])
            )
        self.error = self.error or error


def _reason(report: Any) -> str:
    return str(report.longrepr[2]) if isinstance(report.longrepr, tuple) else "it is expected to fail"


class _Measuring(_Plugin):
    def __init__(self, cases: Cases, is_plain: bool, reached: Reached) -> None:
        super().__init__(cases.specs[0])
        self._cases, self._is_plain, self._reached = cases, is_plain, reached
        self.is_measured = False

    def pytest_collection_modifyitems(self, items: List[Any]) -> None:
        test = self._cases.chosen()["test"]
        items[:] = [item for item in items if self.name_of(item) == test][:1]
        for module in filter(None, map(sys.modules.get, _FIXTURES.values())):
            self._take_over(module.BenchmarkFixture)
        stopwatch.restart()

    def pytest_pyfunc_call(self, pyfuncitem: Any) -> None:
        if not _has_fixture(pyfuncitem):
            arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
            self._measure(pyfuncitem.obj, (), arguments)

    def _take_over(self, fixture: Any) -> None:
        """After measuring, the plug-in makes one call of its own, so that the test has a result to check."""
        plain_call, plain_pedantic = fixture.__call__, getattr(fixture, "pedantic", None)

        def call(*given: Any, **keywords: Any) -> Any:
            self._measure(given[1], given[2:], keywords)
            return plain_pedantic(*given[:2], given[2:], keywords) if plain_pedantic else plain_call(*given, **keywords)

        def pedantic(
            own: Any, target: Any, args: Any = (), kwargs: Any = None, setup: Any = None, *others: Any, **keywords: Any
        ) -> Any:
            teardown = keywords.get("teardown") or next(filter(callable, others), None)
            self._measure(target, args, kwargs or {}, setup, teardown)
            assert plain_pedantic
            return plain_pedantic(
                own, target, args, kwargs or {}, setup, **({"teardown": teardown} if teardown else {})
            )

        fixture.__call__, fixture.pedantic = call, pedantic

    def _measure(self, target: Any, args: Any, kwargs: Any, setup: Any = None, teardown: Any = None) -> None:
        given: List[Any] = []

        def tear_down() -> None:
            if given and teardown:
                teardown(*given[0], **given[1])
            given.clear()

        def set_up() -> Function:
            tear_down()
            given.extend((setup and setup()) or (args, kwargs))
            return functools.partial(target, *given[0], **given[1])

        def work() -> Work:
            step = Step(set_up(), set_up)
            return Plain(step) if self._is_plain else _Test(step, is_set_up_each_time=bool(setup or teardown))

        if not self.is_measured:
            self.is_measured = True
            self._reached(work)
            tear_down()


class _Test(Call):
    def outputs(self) -> None:
        super().outputs()
        self.before_sample()  # the test's own call is next


class _FromBuild:
    """pytest puts the tests' folders first on the path, where a copy of the package under test may lie."""

    def __init__(self, modules: Sequence[str], files: Sequence[str]) -> None:
        self._modules, self._files, self._path = modules, files, list(sys.path)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        parts = name.split(".")
        if parts[0] not in self._modules:
            return None
        if not _OF_TESTS.search(parts[-1]):
            return None if path else importlib.machinery.PathFinder.find_spec(name, self._path)
        # Tests that lie inside the package are still the ones that -w names.
        inside = "/{}/".format("/".join(parts))
        homes = [
            os.path.dirname(file[: file.rindex(inside) + len(inside) - 1]) for file in self._files if inside in file
        ]
        return importlib.machinery.PathFinder.find_spec(name, homes) if homes else None
