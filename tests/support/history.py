"""Real git repositories, made for a test."""

import os
import shutil
import subprocess
from pathlib import Path

from pinbench.build.sources import SdistTree, SubmoduleChoice
from pinbench.build.wheels import find_pypi_release


class History:
    def __init__(self, path, month="2018-03"):
        self.path, self.commits, self._month = Path(path), {}, month
        self.path.mkdir(parents=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        """With fixed authors and dates, and none of the user's settings, so that hashes never vary."""
        variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        day, minute = divmod(len(self.commits), 60)
        for role in ("GIT_AUTHOR", "GIT_COMMITTER"):
            variables[f"{role}_NAME"], variables[f"{role}_EMAIL"] = "Test", "test@example.org"
            variables[f"{role}_DATE"] = f"{self._month}-{day + 1:02}T12:{minute:02}:00Z"
        command = ["git", "-c", "protocol.file.allow=always", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.path, env=variables, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def empty(self):
        self.git("rm", "-rf", "--ignore-unmatch", ".")

    def fill(self, *folders):
        self.empty()
        for folder in folders:
            shutil.copytree(folder, self.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def replace(self, file, old, new):
        self.write({file: (self.path / file).read_text().replace(old, new)})

    def commit(self, name, files=None, submodules=None):
        """`submodules` gives a URL and a commit for each path."""
        self.write(files or {})
        for path, (url, commit) in (submodules or {}).items():
            for key, value in (("path", path), ("url", url)):
                self.git("config", "--file=.gitmodules", f"submodule.{path}.{key}", value)
            (self.path / path).mkdir(parents=True, exist_ok=True)
            self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        self.git("add", ".")
        self.git("commit", "--allow-empty", "--message", name)
        self.commits[name] = self.git("rev-parse", "HEAD")
        return self.commits[name]


def history_of_releases(path, package, versions):
    """A commit for each source distribution, dated years after it."""
    history = History(path, month="2026-01")
    for version in versions:
        release = find_pypi_release(package, version)
        history.empty()
        SdistTree(release.sdist, release.date).export(history.path, SubmoduleChoice())
        history.git("add", "--force", ".")
        history.commit(version)
    return history
