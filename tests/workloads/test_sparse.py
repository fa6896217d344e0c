import bz2
import json

import numpy as np
import pytest

from pinbench.system.errors import UsageError
from pinbench.workloads import sparse_data
from pinbench.workloads.sparse_data import read_rows, write_matrix

CLEAN = "1 1:0.5 3:2\n0 2:1\n-1 1:3\n"
ROWS = [[0.5, 0, 2], [0, 1, 0], [3, 0, 0]]
AS_SAVED = {
    "zero-based": b"1 0:0.5 2:2\n0 1:1\n-1 0:3\n",
    "comments and blank lines": b"# clicks\n\n1 1:0.5 3:2 # first\n  \n0 2:1\n-1 1:3",
    "Windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "tabs and signs": b"+1\t1:.5\t3:2e0 \n0\t2:1\n-1\t1:3\n",
    "query ids and several labels": b"1,2 qid:1 1:0.5 3:2\n0 qid:1 2:1\n-1 qid:2 1:3\n",
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, name):
    (tmp_path / "rows").write_bytes(AS_SAVED[name])
    assert read_rows(tmp_path / "rows", 100).toarray().tolist() == ROWS


def test_bzip2_and_only_the_rows_of_the_epoch(tmp_path):
    (tmp_path / "rows.t.BZ2").write_bytes(bz2.compress(CLEAN.encode() + b"never read"))
    assert read_rows(tmp_path / "rows.t.BZ2", 3).toarray().tolist() == ROWS


@pytest.mark.parametrize(
    "line", ["1 2:x", "1 3:1 2:1", "1 2", "yes 1:1", "1 -2:1", "1 2:nan", "1 2:0,5", "1 9999999999:1"]
)
def test_a_malformed_line_is_named(tmp_path, line):
    (tmp_path / "rows").write_text(f"# title\n\n{CLEAN}{line}\n{CLEAN}")
    with pytest.raises(UsageError, match="rows, line 6: "):
        read_rows(tmp_path / "rows", 100)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty", b"", "holds no INDEX:VALUE"),
        ("cut.bz2", bz2.compress(CLEAN.encode())[:-9], "a whole .bz2 file"),
        ("wide", b"1 2147483648:1", "line 1: an index is over 2,147,483,647"),
        ("long", b"1 " * 60, "which is the limit"),
    ],
)
def test_a_file_that_gives_no_rows_says_why(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(sparse_data, "LONGEST_LINE", 100)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        read_rows(tmp_path / name, 100)


@pytest.mark.parametrize("pattern", ["uniform", "power-law", "clicks"])
def test_a_generated_matrix_has_its_density(tmp_path, pattern):
    write_matrix(tmp_path, pattern, rows=10, columns=1000, density=0.003)
    assert json.loads((tmp_path / "facts.json").read_bytes())["stored"] == 30


def test_the_rows_of_a_power_law_double_until_the_entries_are_spent(tmp_path):
    write_matrix(tmp_path, "power-law", rows=6, columns=100, density=0.035)
    assert np.diff(np.load(tmp_path / "starts.npy")).tolist() == [2, 4, 8, 5, 1, 1]
