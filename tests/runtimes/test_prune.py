import os

import pytest

from pinbench.system.errors import UsageError
from pinbench.system.units import parse_size
from tests.support.cli import pinbench


def test_the_longest_unused_go_first_and_other_files_stay(empty_cache):
    entries = [empty_cache / name for name in ("tensors/a", "downloads/b", "frameworks/c", "holiday/photos")]
    for age, entry in enumerate(entries):
        entry.mkdir(parents=True)
        (entry / "file").write_bytes(bytes(10**6))
        os.utime(entry, (0, 1e9 - age))

    assert "frameworks/c" in pinbench("prune", "--size", "2.5MB", "--dry-run").stdout
    assert all(entry.exists() for entry in entries)
    assert "Removed 2 of 3" in pinbench("prune", "--size", "1.5 mb").stdout
    assert [entry.exists() for entry in entries] == [True, False, False, True]
    assert "20GB" in pinbench("prune", "--size", "20", status=2).stderr


def test_images_are_pruned_too(engine, empty_cache):
    tag = pinbench("build", "pypi:six@1.11.0", "--runtime", "docker").stdout.strip()
    for stamp in empty_cache.glob("images/*"):
        if stamp.read_text() != tag:  # other tests build on the dependencies
            stamp.unlink()
    pinbench("prune", "--size", "0")
    assert not engine.images.list(tag)


@pytest.mark.parametrize(
    ("typed", "size"), [("20.GB", 20e9), ("20 G", 20e9), (".5kB", 500), ("1KiB", 1024), ("7B", 7), ("0", 0)]
)
def test_a_size_is_read_whole(typed, size):
    assert parse_size(typed, "--size") == size


@pytest.mark.parametrize("typed", ["1.2.3GB", "20", "10", "20 XB", "GB", "-1GB"])
def test_a_malformed_size_is_never_taken_for_a_few_bytes(typed):
    with pytest.raises(UsageError, match="with its unit"):
        parse_size(typed, "--size")
