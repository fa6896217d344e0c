import os

from pinbench.build import index
from pinbench.results.recipe import Pin
from pinbench.system.files import file_hash


def test_a_verified_download_is_not_read_again_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("PINBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(index, "_QUICK_TO_HASH_BYTES", 0)
    (file := tmp_path / "a.whl").write_text("sound")
    pin, read = Pin(name="a", version="1", file=file.name, sha256=file_hash(file)), []
    monkeypatch.setattr(index, "file_hash", lambda path: read.append(path) or file_hash(path))
    index.keep(file, pin)

    assert (index.is_cached(pin), index.is_cached(pin), len(read)) == (True, True, 1)
    index.download_path(pin).write_text("wrong")
    os.utime(index.download_path(pin), (1, 1))
    assert not index.is_cached(pin)
