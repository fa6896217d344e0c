"""Runs the steps of a workflow or an action as a runner would, as far as those of this project need."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.support.cli import ROOT

_EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")
_AFTER_A_FAILURE = re.compile(r"always\(\)|!cancelled\(\)")
_COMPARISON = re.compile(r"([\w.-]+) ([=!])= '(\w+)'")
_INSTALLS = re.compile(r'pip"? install')


@dataclasses.dataclass
class Runner:
    """Each job gets a new clone. Only artifacts and caches pass between jobs."""

    repository: Path
    folder: Path
    context: dict
    summary: str = ""
    log: str = ""
    failed: list = dataclasses.field(default_factory=list)

    def workflow(self, name, top=ROOT):
        workflow = yaml.safe_load((top / ".github" / "workflows" / name).read_text())
        shutil.rmtree(self.folder / "artifacts", ignore_errors=True)
        for job_name, job in workflow["jobs"].items():
            matrix = self.value(job.get("strategy", {}).get("matrix", '{"include": [{}]}'), self.context)
            for index, entry in enumerate(json.loads(matrix)["include"]):
                context = self.context | {f"matrix.{key}": value for key, value in entry.items()}
                self._job(job["steps"], workflow.get("env", {}), context := context | {"strategy.job-index": index})
            for output, expression in job.get("outputs", {}).items():
                self.context[f"needs.{job_name}.outputs.{output}"] = self.value(expression, context)

    def value(self, text, context):
        def evaluate(match):
            if compared := _COMPARISON.fullmatch(match[1]):
                return str(_holds(compared, context)).lower()
            for choice in re.sub(r"^fromJSON\((.*)\)$", r"\1", match[1]).split(" || "):
                if found := (choice.strip("'") if choice.startswith("'") else str(context[choice])):
                    return found
            return ""

        return _EXPRESSION.sub(evaluate, str(text))

    def _job(self, steps, variables, context):
        self.folder.mkdir(exist_ok=True)
        machine = Path(tempfile.mkdtemp(dir=self.folder))
        context |= {"runner.temp": machine / "temp", "github.job": "job", "github.sha": "sha"}
        context |= {"runner.arch": "X64", "steps.python.outputs.python-path": sys.executable}
        context.setdefault("github.event_name", "pull_request")
        (machine / "temp").mkdir()
        # The steps that install pinbench are the only ones left out.
        (machine / "temp" / "pinbench").symlink_to(sys.prefix)
        (machine / "temp" / "pinbench-cache").symlink_to(os.environ["PINBENCH_CACHE"])
        self._steps(steps, variables, context, machine)

    def _steps(self, steps, variables, context, machine):
        has_failed = False
        for step in steps:
            condition = str(step.get("if", ""))
            is_off = "!vars.PINBENCH_REGISTRY" in condition and context["vars.PINBENCH_REGISTRY"]
            is_off = is_off or not all(_holds(each, context) for each in _COMPARISON.finditer(condition))
            if is_off or (has_failed and not _AFTER_A_FAILURE.search(condition)):
                continue
            if "uses" in step:
                given = {name: self.value(value, context) for name, value in step.get("with", {}).items()}
                self._use(step["uses"].partition("@")[0], given, context, machine)
            elif not _INSTALLS.search(step["run"]):
                has_failed |= not self._run(step, variables, context, machine)

    def _run(self, step, variables, context, machine):
        assert "${{" not in step["run"]
        files = {name: machine / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for file in files.values():
            file.write_text("")
        own = {name: self.value(value, context) for name, value in (variables | step.get("env", {})).items()}
        runner = {"RUNNER_TEMP": machine / "temp", "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}", **files}
        shell = ["bash", "-e", "-c", step["run"]]
        done = subprocess.run(
            shell, cwd=machine / "work", env=os.environ | own | runner, capture_output=True, text=True
        )
        self.log += done.stdout + done.stderr
        self.summary += files["GITHUB_STEP_SUMMARY"].read_text()
        for name, _, value in (line.partition("=") for line in files["GITHUB_OUTPUT"].read_text().splitlines()):
            context[f"steps.{step['id']}.outputs.{name}"] = value
        self.failed += [done.returncode] if done.returncode else []
        return not done.returncode

    def _use(self, action, given, context, machine):
        work, artifacts = machine / "work", self.folder / "artifacts"
        if action == "actions/checkout":
            depth = [f"--depth={given.get('fetch-depth', 1)}"] * (given.get("fetch-depth") != "0")
            subprocess.run(["git", "clone", "--quiet", *depth, self.repository.as_uri(), work], check=True)
        elif action == "actions/upload-artifact":
            (artifacts / given["name"]).mkdir(parents=True)
            for path in (path for line in given["path"].splitlines() for path in _found(work, line)):
                is_alone = "\n" not in given["path"]
                place = artifacts / given["name"] / ("" if is_alone and path.is_dir() else path.name)
                shutil.copytree(path, place, dirs_exist_ok=True) if path.is_dir() else shutil.copy(path, place)
        elif action == "actions/download-artifact":
            for artifact in artifacts.glob(given["pattern"]):
                shutil.copytree(artifact, work / given["path"], dirs_exist_ok=True)
        elif action.startswith("actions/cache/") and "pinbench-cache" in given["path"]:
            self.log += f"{action}\n"  # the tests' own cache stands for it
        elif action == "actions/cache/save":
            shutil.rmtree(self.folder / "cache", ignore_errors=True)  # only the newest is ever restored
            shutil.copytree(work / given["path"], self.folder / "cache")
        elif action == "actions/cache/restore":
            shutil.copytree(self.folder / "cache", work / "results") if (self.folder / "cache").exists() else None
        elif action == "./" or action.endswith("/pinbench"):
            composite = yaml.safe_load((ROOT / "action.yml").read_text())
            inputs = {name: each["default"] for name, each in composite["inputs"].items()} | given
            inner = {f"inputs.{name}": value for name, value in inputs.items()} | context
            self._steps(composite["runs"]["steps"], {}, inner, machine)
        else:
            assert action in ("actions/setup-python", "actions/cache")  # that cache is not kept if a step fails


def _holds(comparison, context):
    name, sign, value = comparison.groups()
    return (context[name] == value) == (sign == "=")


def _found(work, line):
    return [path for path in [Path(line)] if path.exists()] if line.startswith("/") else list(work.glob(line))
