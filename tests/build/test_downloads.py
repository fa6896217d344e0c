import functools
import hashlib
import http.server
import threading

import pytest

from pinbench.build.index import fetch
from pinbench.results.recipe import CondaPin
from pinbench.system.errors import BuildError

PIN = CondaPin(name="a", version="1", file="a-1-0.conda", subdir="noarch", sha256=hashlib.sha256(b"good").hexdigest())


@pytest.fixture
def served_file(tmp_path, monkeypatch, empty_cache):
    (tmp_path / "conda-forge/noarch").mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"http://me:hunter2@127.0.0.1:{server.server_port}")
        yield tmp_path / "conda-forge/noarch" / PIN.file
        server.shutdown()


def test_a_damaged_copy_is_fetched_again_from_the_users_mirror(served_file):
    served_file.write_bytes(b"good")
    fetch([PIN])[0].write_bytes(b"go")
    assert fetch([PIN])[0].read_bytes() == b"good"


def test_a_wrong_hash_is_refused_and_not_kept(served_file, empty_cache):
    served_file.write_bytes(b"other")
    with pytest.raises(BuildError, match=f"the lock says {PIN.sha256}"):
        fetch([PIN])
    assert [path for path in empty_cache.rglob("*") if path.is_file()] == []


def test_a_missing_file_is_named_without_the_mirrors_password(served_file):
    with pytest.raises(BuildError, match=r"a-1-0\.conda.*404") as caught:
        fetch([PIN])
    assert "hunter2" not in str(caught.value)
