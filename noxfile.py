"""Each session installs the host, once, and passes its arguments on."""

import hashlib
import os
import sys
from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests"]
nox.options.default_venv_backend = "none"

ROOT = Path(__file__).resolve().parent
# One environment for all sessions, so that only the first waits for the install.
HOST = ROOT / ".nox" / "host"


def tool(name: str) -> str:
    return str(HOST / "bin" / name)


def install(session: nox.Session, *groups: str) -> None:
    inputs = [Path(name).read_bytes() for name in ("pyproject.toml", "suite/generate/charts.py")]
    state = hashlib.sha256(b"".join([*inputs, bytes(HOST)])).hexdigest()[:16]
    stamps = [HOST / f"installed-{name}-{state}" for name in ("host", *groups)]
    if all(stamp.exists() for stamp in stamps):
        return
    extras = nox.project.dependency_groups(nox.project.load_toml(), *groups)
    session.run(sys.executable, "-m", "venv", *([] if stamps[0].exists() else ["--clear"]), HOST, silent=True)
    # The pip that comes with Python 3.11 can backtrack through the type stubs for many minutes.
    session.run(tool("python"), "-m", "pip", "install", "pip>=25.1", silent=True)
    session.run(tool("python"), "-m", "pip", "install", "--editable", ".", *extras, silent=True)
    for stamp in stamps:
        stamp.touch()


def run_tests(session: nox.Session, *arguments: str) -> None:
    install(session, "test")
    variables = {"PINBENCH_CACHE": os.environ.get("PINBENCH_CACHE") or str(HOST.with_name("cache"))}
    if os.environ.get("CI"):  # in the commands that the tests start, too
        variables |= {"COVERAGE_PROCESS_START": str(ROOT / "pyproject.toml"), "COVERAGE_FILE": str(ROOT / ".coverage")}
    session.run(tool("pytest"), "--numprocesses=2", "--dist=loadgroup", *arguments, *session.posargs, env=variables)


def become_pinbench(session: nox.Session, command: str) -> None:
    """Replace nox, which would turn every exit status into 1, and cut the clean-up after Ctrl-C short."""
    install(session)
    os.chdir(session.invoked_from)
    os.execv(tool("pinbench"), ["pinbench", command, *session.posargs])


@nox.session
def bench(session: nox.Session) -> None:
    """pinbench run."""
    become_pinbench(session, "run")


@nox.session
def build(session: nox.Session) -> None:
    """pinbench build."""
    become_pinbench(session, "build")


@nox.session
def compare(session: nox.Session) -> None:
    """pinbench compare."""
    become_pinbench(session, "compare")


@nox.session
def bisect(session: nox.Session) -> None:
    """pinbench bisect."""
    become_pinbench(session, "bisect")


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, mypy, the layers, and the workflows."""
    install(session, "lint")
    session.run(tool("ruff"), "check")
    session.run(tool("ruff"), "format", "--check")
    session.run(tool("mypy"))
    session.run(tool("lint-imports"))
    session.run(tool("zizmor"), "--offline", "--quiet", ".github", "action.yml")
    linters = HOST.with_name("linters")
    if not (linters / "bin" / "actionlint").exists():
        session.run(tool("python"), "-m", "tests.support.linters", linters)
    session.run(linters / "bin" / "actionlint", "-shellcheck", linters / "bin" / "shellcheck")


@nox.session
def tests(session: nox.Session) -> None:
    """The quick tests, some of them on real MXNet."""
    run_tests(session)


@nox.session
def integration(session: nox.Session) -> None:
    """The tests that need Docker, Slurm, a registry or a browser, or that build or measure for long."""
    run_tests(session, "-m", "integration and not matrix and not gpu and not faults")


@nox.session
def coverage(session: nox.Session) -> None:
    """The host's branch coverage, from the tests that have run with CI set."""
    install(session, "test")
    session.run(tool("coverage"), "combine", "--quiet")
    session.run(tool("coverage"), "report")


@nox.session
def matrix(session: nox.Session) -> None:
    """Build and check every locked release and variant, in both runtimes."""
    install(session, "test")
    session.run(tool("pytest"), "-m", "matrix", "--verbose", *session.posargs)


@nox.session
def faults(session: nox.Session) -> None:
    """Every seeded fault injection. It needs root, and dockerd."""
    install(session, "test")
    session.run(tool("pytest"), "tests/faults", "-m", "", "--numprocesses=2", *session.posargs)


@nox.session
def conformance(session: nox.Session) -> None:
    """Check every target's CPU builds, or those of --targets=DIR. With no arguments, write the support table."""
    install(session, "test")
    arguments = session.posargs or ["--support-table"]
    session.run(tool("pytest"), "tests/conformance", "-m", "matrix", "--verbose", *arguments)


@nox.session
def gpu(session: nox.Session) -> None:
    """Check every GPU variant on this machine's cards, or the frameworks of --interpreter=PATH."""
    install(session, "test")
    session.run(tool("pytest"), "tests/conformance", "-m", "gpu", "--verbose", *session.posargs)


@nox.session
def gpu_kit(session: nox.Session) -> None:
    """Gather the wheels for the GPU checks on a machine with no network, whose Python is the argument."""
    install(session)
    session.run(tool("python"), "-m", "tests.conformance.offline", "--gather", *session.posargs)


@nox.session
def handicap(session: nox.Session) -> None:
    """Measure whether the adapters are as fast as their frameworks' own models."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.handicap", *session.posargs)


@nox.session
def models(session: nox.Session) -> None:
    """Measure whether an ONNX, a Hugging Face and a GGUF model take as long as in a bare loop."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.models", *session.posargs)


@nox.session
def overhead(session: nox.Session) -> None:
    """Measure whether the harness or a container distorts a figure."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.overhead", *session.posargs)


@nox.session
def installations(session: nox.Session) -> None:
    """Measure how often two installations of one NumPy are called different."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.installations", *session.posargs)


@nox.session
def rebuild(session: nox.Session) -> None:
    """Measure what the compiler cache saves on NumPy."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.rebuild", *session.posargs)


@nox.session
def asv(session: nox.Session) -> None:
    """Compare pinbench with asv on NumPy's own benchmarks."""
    install(session, "test", "rivals")
    session.run(tool("python"), "-m", "tests.benchmarks.asv_agreement", *session.posargs)


@nox.session
def pytest_suites(session: nox.Session) -> None:
    """Compare pinbench with pytest on real projects' benchmarks."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.pytest_agreement", *session.posargs)


@nox.session
def shootout(session: nox.Session) -> None:
    """pinbench against asv, on histories with planted slowdowns. It resumes."""
    install(session, "test", "rivals")
    session.run(tool("python"), "-m", "tests.benchmarks.shootout", *session.posargs)


@nox.session
def planted_framework(session: nox.Session) -> None:
    """Search tinygrad's commits, and nightlies of them, for a planted slowdown."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.planted_framework", *session.posargs)


@nox.session
def attribution(session: nox.Session) -> None:
    """Measure how often explain --test names the one variable of nine that matters."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.attribution", *session.posargs)


@nox.session
def upgrades(session: nox.Session) -> None:
    """Measure how often bisect names the guilty packages among 30, and their releases."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.upgrades", *session.posargs)


@nox.session
def functions(session: nox.Session) -> None:
    """Measure how often a planted function comes first in the table of functions."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.functions", *session.posargs)


@nox.session
def report_scale(session: nox.Session) -> None:
    """Measure a report of 1,000 results, and one of 10,000."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.report_scale", *session.posargs)


@nox.session
def full_size(session: nox.Session) -> None:
    """One checked iteration of every built-in workload, at its full size."""
    install(session, "test")
    session.run(tool("python"), "-m", "tests.benchmarks.full_size", *session.posargs)


@nox.session
def libsvm(session: nox.Session) -> None:
    """Measure how reading LIBSVM grows with the file."""
    install(session)
    session.run(tool("python"), "-m", "tests.benchmarks.libsvm")


@nox.session
def lock(session: nox.Session) -> None:
    """pinbench lock."""
    become_pinbench(session, "lock")


@nox.session
def schemas(session: nox.Session) -> None:
    """Regenerate schemas/ from the models."""
    install(session)
    session.run(tool("python"), "suite/generate/schemas.py")


@nox.session
def reference(session: nox.Session) -> None:
    """Regenerate the pages of docs/reference/ that come from the code."""
    install(session)
    session.run(tool("python"), "suite/generate/reference.py")
