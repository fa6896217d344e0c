"""Every pinbench command in the manual is run, in a project that has the files which it names.

One that would build is run with --dry-run: what it builds and measures is tested elsewhere.
"""

import re
import shlex
import shutil

import pytest

from pinbench.cli.commands import pinbench as group
from tests.importers.samples import SCORES
from tests.support.cli import ROOT, pinbench
from tests.support.documents import STORED
from tests.support.models import gguf_file, onnx_file
from tests.support.planted import BENCH, planted_history

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SHELL = "".join(block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
COMMANDS = sorted(set(re.findall(r"^pinbench .*", SHELL, re.MULTILINE)))
# These are only parsed: they need MXNet's history, a cluster, the reader's own files, or a long install.
ONLY_PARSED = re.compile(
    r"run .*(48749a5|my-branch|slurm|avazu|1a2b3c4|gpu|my-targets)|1a2b3c4|exec|lock|doctor|hf:|nightlies"
    r"|--repo-of|--package"
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    history = planted_history(tmp_path_factory.mktemp("manual") / "project", [100] * 7)
    for tag, position in (("v1", "0"), ("v1.0", "0"), ("v2.0", "1")):
        history.git("tag", tag, history.commits[position])
    plan = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "reference" / "ci-and-clusters.md").read_text(), re.DOTALL)[
        1
    ]
    history.write(
        {"bench.py": BENCH, "train.py": "", "report.py": "import kernel\n", "score.log": SCORES, "pinbench.toml": plan}
    )
    history.write({"old.txt": "six==1.15.0", "new.txt": "six==1.16.0"})
    onnx_file(history.path / "model.onnx")
    gguf_file(history.path / "model.gguf")
    shutil.copytree(STORED, history.path / "results")
    shutil.copy(STORED / "import-1.json", history.path / "score.json")
    for name in ("mine", "theirs", "before", "after"):
        shutil.copy(STORED / "run-1.json", history.path / f"{name}.json")
    return history.path


@pytest.mark.parametrize("line", [pytest.param(line, id=line[9:60]) for line in COMMANDS])
def test_a_command_of_the_manual_is_accepted(line, project, monkeypatch):
    monkeypatch.chdir(project)
    name, *arguments = shlex.split(line, comments=True)[1:]
    parsed = group.commands[name].make_context(name, list(arguments)).params
    if not ONLY_PARSED.search(line):
        done = pinbench(name, *arguments, *["--dry-run"] * ("dry_run" in parsed))
        assert done.stdout or done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
