"""No output replaces an input."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

import pinbench as api
from pinbench.cli.commands import pinbench
from pinbench.system.errors import UsageError
from tests.support.cli import FIXTURES
from tests.support.history import History
from tests.workloads.test_own import write

PATCH = "--- a/tracked.json\n+++ b/tracked.json\n@@ -1 +1 @@\n-1\n+2\n"
RUN = "run project@HEAD --repo R -w b.py"


def call(line):
    return pinbench.main(shlex.split(line), standalone_mode=False)


@pytest.fixture(autouse=True)
def _files(_own_folder):
    History("R").commit("first", {"tracked.json": "1\n", "README.md": "text"})
    write({"b.py": "import glob\ndef bench_a():\n    glob.glob('conf/*')", "conf/a.json": "1", "set/a.json": "1"})
    write({"patch.json": PATCH, "plan.json": 'setups = ["project --repo R"]\nworkloads = ["b.py"]', "log.json": "1"})
    for name in ("r.json", "other.json", "kept.json"):
        shutil.copyfile(FIXTURES / "documents" / "run-1.json", name)
    Path("kept.json").chmod(0o444)
    os.symlink("b.py", "link.json")
    os.link("b.py", "hard.json")
    os.link("r.json", "same.json")


@pytest.mark.parametrize(
    ("line", "output"),
    [
        *((RUN, name) for name in ("b.py", "link.json", "hard.json", "conf/a.json", "kept.json", "R/tracked.json")),
        (f"{RUN} --data set", "set/a.json"),
        (f"{RUN} --patch patch.json", "patch.json"),
        ("run --plan plan.json", "plan.json"),
        ("run --plan plan.json", "conf/a.json"),
        ("compare project project --repo R --command 'cat log.json'", "log.json"),
        ("compare r.json other.json", "kept.json"),
        ("explain project project --repo R -w b.py", "conf/a.json"),
        ("explain r.json::1 other.json", "same.json"),
        ("reproduce r.json", "same.json"),
        ("import log.json", "log.json"),
        ("report r.json", "R/README.md"),
        ("report r.json log.json", "r.json"),
    ],
)
def test_an_input_is_not_overwritten(line, output):
    before = Path(output).read_bytes()
    with pytest.raises(UsageError, match="overwrite"):
        call(f"{line} -o {output}")
    assert Path(output).read_bytes() == before


def test_the_python_api_overwrites_none_either():
    with pytest.raises(ValueError, match="overwrite"):
        api.run("project@HEAD", repo="R", workload="b.py", output="conf/a.json")
    with pytest.raises(ValueError, match="overwrite"):
        api.compare("r.json", "other.json", output="same.json")


def test_an_earlier_output_is_replaced_and_keeps_its_mode():
    outputs = " ".join(f"-o out/r.{suffix}" for suffix in ("md", "csv", "json", "throughput.json", "bencher.json"))
    out = History("out")
    for name in ("first", "second"):
        assert call(f"report r.json {outputs}") == 0
        api.compare("r.json", "other.json", output="out/baseline.json")
        if name == "first":
            Path("out/baseline.json").chmod(0o600)
        out.commit(name)
    assert Path("out/baseline.json").stat().st_mode & 0o777 == 0o600
