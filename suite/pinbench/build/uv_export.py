"""Asking uv which packages of a uv.lock are needed."""

import json
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pinbench.build.project_locks import Choice
from pinbench.build.solve import run_uv
from pinbench.system.cache import scratch_folder


def exported(lock: str, choice: Choice) -> str:
    """As a pylock.toml. Raises ValueError with uv's complaint."""
    options = ["--frozen", "--offline", "--no-config", "--no-default-groups", "--format=pylock.toml"]
    options += [f"--package={choice.package}"] * bool(choice.package)
    options += [*(f"--extra={each}" for each in choice.extras), *(f"--group={each}" for each in choice.groups)]
    with scratch_folder() as folder:
        (folder / "uv.lock").write_text(lock, "utf-8")
        _write_projects(tomllib.loads(lock), folder)
        done = run_uv("export", f"--directory={folder}", *options)
    if done.returncode:
        raise ValueError(done.stderr.replace(f"{folder}/", "").strip().removeprefix("error: "))
    return done.stdout


def _write_projects(lock: dict[str, Any], folder: Path) -> None:
    """uv looks for the projects beside their lock, and a copy of a lock has none. Only their names matter."""
    manifest, packages = lock.get("manifest", {}), lock.get("package", [])
    root = next((each for each in packages if "." in each["source"].values()), None)
    members = [each for each in packages if each["name"] in manifest.get("members", []) and each is not root]
    for number, member in enumerate(members):
        (folder / f"member{number}").mkdir()
        (folder / f"member{number}/pyproject.toml").write_text(_project(member), "utf-8")
    own = _project(root) if root else _table("dependency-groups", manifest.get("dependency-groups", ()))
    (folder / "pyproject.toml").write_text(f"{own}[tool.uv.workspace]\nmembers = ['member*']\n", "utf-8")


def _project(package: dict[str, Any]) -> str:
    stated = package.get("metadata", {})
    extras = {*package.get("optional-dependencies", ()), *stated.get("provides-extras", ())}
    groups = {*package.get("dev-dependencies", ()), *stated.get("requires-dev", ())}
    head = f"[project]\nname = {json.dumps(package['name'])}\nversion = '0'\n"
    return head + _table("project.optional-dependencies", extras) + _table("dependency-groups", groups)


def _table(name: str, keys: Iterable[str]) -> str:
    return f"[{name}]\n" + "".join(f"{json.dumps(key)} = []\n" for key in keys)
