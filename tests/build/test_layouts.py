"""A package in a subfolder, and a workspace with siblings, extras and groups."""

import pytest

from pinbench.system.errors import PinbenchError
from tests.support.cli import ONE_PROCESS, document
from tests.support.history import History
from tests.support.supervisors import resolved_from

_PACKAGE = """[project]
name = "pinbench-test-{name}"
version = "1"
requires-python = "==3.9.*"
{more}
[build-system]
requires = ["setuptools>=61"]
"""
_APP = """dependencies = ["pinbench-test-base"]
optional-dependencies = {fast = ["six"], all = ["pinbench-test-app[fast]", "pinbench-test-base[more]"]}
"""
_ROOT = """[tool.uv.workspace]
members = ["libs/*"]
[dependency-groups]
bench = ["idna", {include-group = "plain"}]
plain = ["attrs==21.2.0"]
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    history = History(tmp_path / "workspace", month="2024-03")
    more = {"app": _APP, "base": 'optional-dependencies = {more = ["toml"]}', "other": ""}
    files = {f"libs/{name}/pyproject.toml": _PACKAGE.format(name=name, more=text) for name, text in more.items()}
    files |= {"libs/base/src/base.py": "work = int\n", "libs/app/src/app.py": "from base import work\n"}
    files |= {"bench.py": "import app, idna, six\n\ndef bench_work():\n    return app.work\n", "pyproject.toml": _ROOT}
    history.commit("start", files)
    monkeypatch.chdir(history.path)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"app": "libs/app", "base": "libs/base", "other": "libs/other"}),
        ("--package libs/app/", {"base": "libs/base"}),
        ("--package Pinbench_Test_App --extra all", {"base[more]": "libs/base", "six": None}),
        ("--package other --group bench", {"idna": None, "attrs==21.2.0": None}),
    ],
)
def test_siblings_come_from_the_source_and_never_from_the_index(options, expected):
    lock = resolved_from(f"project {options}").project.lock
    found = {entry.requirement.removeprefix("pinbench-test-"): entry.elsewhere for entry in lock.installed}
    assert found == expected


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ("project --package libs/ap", "no package 'libs/ap'.*libs/app"),
        ("project --extra fats", "no extra fats, only all, fast, more"),
        ("project --package app --group dev", "no group dev, only bench, plain"),
        ("pypi:six --extra a", "--extra is for a project"),
    ],
)
def test_a_name_that_the_project_lacks_is_refused(setup, advice):
    with pytest.raises(PinbenchError, match=advice):
        assert resolved_from(setup).project.lock


@pytest.mark.matrix
@pytest.mark.parametrize("package", [[], ["--package", "app"]])
def test_a_workspace_is_measured(package):
    options = ("--extra", "fast", "--group", "bench", "-w", "bench.py", "--runtime", "local", *ONE_PROCESS)
    run = document("run", "project", *package, *options)
    assert run["cases"][0]["status"] == "ok"
    assert {"pinbench-test-app", "pinbench-test-base", "six", "attrs"} <= run["build"]["packages"].keys()
