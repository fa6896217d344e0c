import os
import shutil
import subprocess

import pytest

from pinbench.build.sources.repository import Mirror
from pinbench.system import cache
from pinbench.system.concurrency import new_name, sweep
from tests.support.planted import planted_history

CHANGES = {
    "cut": lambda entry: (entry / "a").write_text("12"),
    "overwritten": lambda entry: (entry / "a").write_text("321"),
    "missing": lambda entry: (entry / "a").unlink(),
    "added": lambda entry: (entry / "sitecustomize.py").touch(),
    "unlinked": lambda entry: (entry / ".link").unlink(),
    "unsealed": lambda entry: (entry / ".pinbench-seal").write_text("{"),
}


def fill(folder):
    (folder / "a").write_text("123")
    (folder / ".link").symlink_to("/usr")
    os.utime(folder / "a", (0, 0))


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_next_command_makes_a_changed_entry_again(empty_cache, change):
    entry = cache.sealed(empty_cache / "entry", fill)
    change(entry)
    cache.forget_checks()
    cache.sealed(entry, fill)
    assert {path.name: path.read_text() for path in entry.glob("[!.]*")} == {"a": "123"}
    assert (entry / ".link").is_dir()


def test_a_copied_entry_is_kept(empty_cache):
    entry = cache.sealed(empty_cache / "entry", fill)
    copy = shutil.copytree(entry, empty_cache / "copy", symlinks=True, copy_function=shutil.copyfile)
    assert cache.sealed(copy, pytest.fail) == copy


@pytest.mark.parametrize("part", ["HEAD", "objects"])
def test_a_damaged_mirror_is_fetched_again(empty_cache, tmp_path, part):
    history = planted_history(tmp_path / "project", [1, 2])
    mirror = Mirror(history.path.as_uri())
    assert mirror.obtain(history.commits["1"])
    for file in (mirror.folder / part, *(mirror.folder / part).rglob("*")):
        if file.is_file():
            file.unlink()
    assert Mirror(history.path.as_uri()).obtain(history.commits["1"])


def test_only_what_a_dead_process_of_this_host_left_is_swept(tmp_path):
    with subprocess.Popen(["true"]) as ended:
        dead = new_name().replace(f"-{os.getpid()}-", f"-{ended.pid}-")
    kept = {f"{new_name()}live", f"pinbench-00000000-{ended.pid}-elsewhere", "pinbench-notes"}
    for name in (*kept, f"{dead}folder"):
        (tmp_path / name).mkdir()
    (tmp_path / f".{dead}file.partial").touch()
    sweep(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == kept
