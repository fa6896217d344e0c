import json
import re
import subprocess
import tomllib

import jsonschema
import pytest
import yaml

from pinbench.cluster import gate_action
from pinbench.cluster.gate_action import PLACEHOLDER, action_of_clone, action_of_direct_url
from tests.support.actions import Runner
from tests.support.cli import ROOT, pinbench
from tests.support.history import History
from tests.support.linters import actionlint
from tests.support.planted import BENCH, kernel

COMMIT = "0123456789abcdef0123456789abcdef01234567"
ACTION = f"team/pinbench@{COMMIT}"
WORKFLOW = ".github/workflows/pinbench.yml"
TEST = "import kernel\n\n\ndef test_run(benchmark):\n    benchmark(kernel.run)\n"
ASV = "class Suite:\n    def time_sum(self):\n        sum(range(9))\n"
FIXTURE = "import pytest\n\n\n@pytest.fixture\ndef {name}({takes}):\n    return 1\n"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    history = History(tmp_path / "project")
    monkeypatch.chdir(history.path)
    return history


def init(*arguments, **options):
    return pinbench("init", "--action", ACTION, *arguments, **options)


def plan_of(repository):
    return tomllib.loads((repository.path / "pinbench.toml").read_text())


def workflow_of(repository):
    return yaml.safe_load((repository.path / WORKFLOW).read_text())


def untracked(repository):
    return repository.git("ls-files", "--others").split()


def test_every_kind_is_found_from_a_subfolder_and_nothing_is_run(repository, monkeypatch):
    files = {
        "src/kernel.py": "bench_folder = open('ran', 'w')\n",
        "tests/test_speed.py": f"open('ran', 'w')\n{TEST}",
        "tests/test_plain.py": "def test_plain():\n    assert 'benchmark'\n",
        "tests/test_marked.py": "import pytest\n\npytestmark = pytest.mark.benchmark\n\n\ndef test_whole():\n    1\n",
        "asv.conf.json": '{"benchmark_dir": "data", // a suite has that name\n}',
        "data/__init__.py": "",
        "data/sums.py": ASV,
        "perf/bench_kernel.py": BENCH,
    }
    repository.commit("all", files)
    monkeypatch.chdir("src")
    monkeypatch.setenv("COLUMNS", "80")
    shown = init().stdout

    assert plan_of(repository) == {
        "setups": ["project"],
        "workloads": ["./data", "perf/bench_kernel.py", "tests/test_marked.py", "tests/test_speed.py"],
        "threshold": "5%",
    }
    jsonschema.validate(plan_of(repository), json.loads((ROOT / "schemas" / "plan.schema.json").read_text()))
    assert untracked(repository) == [WORKFLOW, "pinbench.toml"]
    assert shown.startswith("Found 1 asv folder, 1 file of bench_* functions, 1 file of")
    assert re.search(r"test_marked.py +pytest-codspeed\n.*test_speed.py +pytest-benchmark", shown)
    assert shown.endswith("hint: pinbench run --plan ../pinbench.toml\n")
    assert max(map(len, shown.splitlines())) <= 80
    assert len(json.loads(pinbench("matrix", "../pinbench.toml").stdout)["include"]) == 4


@pytest.mark.parametrize(
    "files",
    [
        {".gitignore": "build/", "build/test_speed.py": TEST},
        {"env/pyvenv.cfg": "", "env/lib/test_speed.py": TEST},
        {"lib/site-packages/test_speed.py": TEST, ".tox/bench.py": BENCH},
        {"conftest.py": FIXTURE.format(name="benchmark", takes=""), "tests/test_speed.py": TEST},
        {"test_names.py": "@mark.parametrize('a, benchmark', [])\ndef test_name(a, benchmark):\n    pass\n"},
        {"helpers.py": "def bench_with(benchmark, work):\n    return benchmark(work)\n"},
        {"script.py": "def bench_all():\n    print(1)\n\n\nbench_all()\n"},
    ],
    ids=["ignored", "environment", "installed", "own fixture", "parameter", "helper", "script"],
)
def test_what_only_looks_like_a_benchmark_is_not_found(repository, files):
    repository.write(files)
    assert "run `pinbench init` again" in init(status=2).stderr
    assert sorted(untracked(repository)) == sorted(files)


def test_a_fixture_of_conftest_leads_to_its_tests(repository):
    files = {"tests/conftest.py": FIXTURE.format(name="timed", takes="benchmark"), "tests/test_direct.py": TEST}
    repository.commit("all", files | {"tests/test_through.py": "def test_run(timed):\n    pass\n"})
    assert init().stdout.startswith("Found 2 files of pytest-benchmark tests.")
    assert plan_of(repository)["workloads"] == ["tests"]


def test_odd_names_stay_text(repository):
    names = ['a "b" \\.py', "it's [1]*.py", "{é} #.py", "~/bench.py"]
    repository.commit("all", dict.fromkeys(names, BENCH))
    init()
    assert plan_of(repository)["workloads"] == [*names[:3], "./~/bench.py"]
    assert len(json.loads(pinbench("matrix").stdout)["include"]) == 4


def test_files_that_would_stop_a_run_are_left_out_with_why(repository):
    files = {"a/bench.py": BENCH, "b/bench.py": BENCH, "c::d.py": BENCH, "old.py": "def bench_x():\n    print 1\n"}
    files |= {"needs.py": "def bench_x(n):\n    return int\n", "void.py": "def bench_x():\n    pass\n"}
    files |= {"asv.conf.json": "{}", "test_[1].py": TEST}
    repository.write(files)
    shown = init().stdout
    assert plan_of(repository)["workloads"] == ["a/bench.py"]
    assert set(re.findall(r"warning: (.*) is left out", shown)) == files.keys() - {"a/bench.py"}
    assert "add these to git: a/bench.py" in shown


def test_outside_a_repository_it_says_what_to_do(tmp_path):
    (tmp_path / "bench.py").write_text(BENCH)
    assert "git init" in init(status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bench.py"]


def test_other_content_is_overwritten_only_by_force(repository):
    repository.commit("all", {"bench.py": BENCH, WORKFLOW: "mine"})
    assert "--force" in init(status=2).stderr
    assert f"- uses: {ACTION}" in init("--force", "--dry-run").stdout
    assert (untracked(repository), workflow_of(repository)) == ([], "mine")
    init("--force")
    assert workflow_of(repository)["permissions"] == {"contents": "read"}
    assert init().stdout.count("Kept") == 2


def test_a_file_in_place_of_a_folder_stops_both_files(repository):
    repository.commit("all", {"bench.py": BENCH, ".github": ""})
    assert ".github is in the way" in init("--force", status=2).stderr
    assert not untracked(repository)


@pytest.mark.parametrize(("branch", "pattern"), [("master", "master"), ("1.0", "1.0"), ('c++/"x",y', r'c\+\+/"x",y')])
def test_the_push_is_that_to_the_remotes_default_branch(repository, branch, pattern):
    repository.git("update-ref", f"refs/remotes/origin/{branch}", repository.commit("all", {"bench.py": BENCH}))
    repository.git("remote", "add", "origin", "../elsewhere")
    repository.git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{branch}")
    init()
    assert workflow_of(repository)[True]["push"] == {"branches": [pattern]}  # YAML reads `on` as true


def test_with_no_remote_a_usual_branch_beats_the_current_one(repository):
    repository.commit("all", {"bench.py": BENCH})
    repository.git("branch", "--move", "trunk")
    repository.git("checkout", "-b", "add-a-gate")
    assert "builds trunk." in init().stdout


def test_an_unknown_action_is_a_marked_placeholder_and_the_next_step(repository, monkeypatch):
    monkeypatch.setattr(gate_action, "_ON_GITHUB", re.compile("nowhere"))
    repository.commit("all", {"bench.py": BENCH})
    assert pinbench("init").stdout.endswith("hint: pinbench init --action OWNER/REPO@COMMIT\n")
    assert re.search(f"# PLACEHOLDER.*\n.*uses: {PLACEHOLDER}", (repository.path / WORKFLOW).read_text())

    (repository.path / "pinbench.toml").write_text("mine")
    pinbench("init", "--action", ACTION)
    assert (repository.path / "pinbench.toml").read_text() == "mine"
    assert re.search(f"base\n.*uses: {ACTION}", (repository.path / WORKFLOW).read_text())


@pytest.mark.parametrize("action", ["", "team/pinbench", "a/b@c\n  run: x", "a/b@${{ x }}", "https://me:secret@host/a"])
def test_a_malformed_action_is_refused_and_not_repeated(action):
    complaint = pinbench("init", "--action", action, status=2).stderr
    assert ("OWNER/REPO@REF" in complaint, "secret" in complaint) == (True, False)


@pytest.mark.parametrize(
    ("url", "action"),
    [
        ("https://me:secret@github.com/team/pinbench.git", ACTION),
        ("ssh://git@github.com/team/pinbench", ACTION),
        ("https://example.org/github.com/team/pinbench", None),
    ],
)
def test_pips_record_gives_the_action(url, action):
    assert action_of_direct_url(json.dumps({"url": url, "vcs_info": {"commit_id": COMMIT}})) == action


def test_a_clone_gives_its_newest_pushed_commit(repository):
    pushed = repository.commit("pushed", {"action.yml": ""})
    repository.commit("local")
    assert action_of_clone(repository.path) is None
    repository.git("remote", "add", "origin", "git@github.com:team/pinbench.git")
    repository.git("update-ref", "refs/remotes/origin/main", pushed)
    installed = json.dumps({"url": repository.path.as_uri(), "dir_info": {}})
    assert action_of_direct_url(installed) == f"team/pinbench@{pushed}"


@pytest.mark.integration
def test_the_workflow_passes_actionlint_and_fails_a_planted_ten_percent(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("PINBENCH_RUNTIME", "local")
    repository.commit("base", kernel(200) | {"tests/test_speed.py": TEST})
    for action in (PLACEHOLDER, ACTION):
        pinbench("init", "--action", action, "--force")
        linted = subprocess.run([*actionlint(), WORKFLOW], capture_output=True, text=True)
        assert (linted.returncode, linted.stdout) == (0, ""), linted.stderr
    repository.commit("gate")
    repository.git("checkout", "-b", "proposed")
    repository.commit("more work", kernel(220))
    repository.git("checkout", "main")
    repository.git("merge", "--no-ff", "--message=Merge", "proposed")

    context = {"github.event.pull_request.body": "", "inputs.options": "--threads 1"}
    (runner := Runner(repository.path, tmp_path / "runner", context)).workflow("pinbench.yml", repository.path)
    assert runner.failed == [1], runner.log
    assert re.search(r"test.?_run.* \| 1\.\d+× slower \|", runner.summary), runner.summary
