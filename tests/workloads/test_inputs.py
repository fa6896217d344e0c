"""Which of a user's files are copied, fingerprinted and stored."""

import os
from pathlib import Path

import pytest

from pinbench.system.errors import UsageError
from pinbench.workloads import user as folder
from pinbench.workloads.selection import select
from pinbench.workloads.user import UnderTest, inputs
from pinbench_worker.user.built_files import complete_copy
from pinbench_worker.work import Failure
from tests.workloads.test_own import tasks, write

START = "import glob, importlib, json, os, sys\nfrom pathlib import Path\nHERE = Path(__file__).resolve().parent\n"
REPORT = "file,setup,target\r\n"
RESULT = '{\n "kind": "run",\n "schema_version": 1}'
UNRELATED = {"README.md": "", "run.log": "", "bench_other.py": "", "r.json": RESULT, "r.csv": REPORT, "results/x": ""}


def bench(*lines):
    return START + "def bench_a(size='small'):\n" + "".join(f"    {line}\n" for line in lines)


def stored(*patterns, **options):
    (files,) = tasks(*patterns, **options)[0].workload.sources.values()
    return {path: file.text for path, file in files.items()}


def copy_of(workload):
    Path("../supervisor").mkdir(exist_ok=True)
    workload.write_files(Path("../supervisor").resolve(), None)
    return Path("../supervisor", workload.spec({}, {})["folder"])


@pytest.fixture(autouse=True)
def _one_level_down(_own_folder, monkeypatch):
    Path("here").mkdir()
    monkeypatch.chdir("here")


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("(HERE / 'cases').glob('*.txt')", "cases/a.txt"),
        ("HERE.rglob('*.csv')", "deep/er/a.csv"),
        ("HERE.glob('*.json')", "a.json"),
        ("[f for f in HERE.iterdir()]", "a.bin"),
        ("[f for f in os.listdir(HERE) if f.endswith('.dat')]", "a.dat"),
        ("os.walk(os.path.join(os.path.dirname(__file__), 'tree'))", "tree/sub/a.log"),
        ("glob.glob(os.path.dirname(os.path.abspath(__file__)) + '/*/*.txt')", "cases/a.txt"),
        ("glob.glob('cases/**/*.txt', recursive=True)", "cases/sub/a.txt"),
        ("glob.glob(f'{size}/*.txt')", "large/a.txt"),
        ("open('table.csv')", "table.csv"),
        ("[open(HERE / name) for name in ('a.cfg', 'b.cfg')]", "b.cfg"),
        ("open('shard-%d.bin' % len(size))", "shard-5.bin"),
        ("Path(__file__).with_suffix('.yaml').read_text()", "b.yaml"),
        ("(HERE.parent / 'above').glob('*')", "../above/a.txt"),
        ("load_folder('images')", "images/cat/1.png"),
        ("importlib.import_module('models.' + size)", "models/large.py"),
        ("__import__(os.environ['WHICH'])", "plugin.py"),
        ("sys.path.insert(0, str(HERE.parent / 'shared')); import tool", "../shared/tool.py"),
        ("os.chdir(HERE / 'cases'); glob.glob('*.txt')", "cases/a.txt"),
        ("from dotenv import load_dotenv", ".env"),
    ],
)
@pytest.mark.parametrize("choice", [{"patterns": ["b.py"]}, {"patterns": [], "command": "python b.py"}])
def test_what_a_workload_reads_is_copied_and_fingerprinted_and_nothing_else(line, file, choice):
    def task(files):
        write(files)
        return tasks(*choice["patterns"], command=choice.get("command"))[0]

    first = task({"b.py": bench(line), file: "N = 1"})
    assert (copy_of(first.workload) / file).read_text() == "N = 1"
    assert task(UNRELATED).fingerprint == first.fingerprint != task({file: "N = 2"}).fingerprint


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("wc -l cases/*.txt", {}),
        ("sh run.sh", {"run.sh": 'for f in "$(dirname "$0")"/cases/*; do cat $f; done'}),
        ("cd cases && cat a.txt", {}),
        ("python -c 'import glob; glob.glob(\"cases/*\")'", {}),
        ("python t.py --config c.yaml", {"t.py": "", "c.yaml": "inputs: cases"}),
        ("some-tool", {}),
        ("make", {"Makefile": "all:\n\t./unknown"}),
    ],
)
def test_what_a_shell_or_another_program_reads_is_fingerprinted(command, files):
    def fingerprint(files):
        write(files)
        return tasks(command=command)[0].fingerprint

    first = fingerprint(files | {"cases/a.txt": "1"})
    assert fingerprint({"r.json": RESULT, "run.log": ""}) == first != fingerprint({"cases/a.txt": "2"})


def test_self_contained_workloads_keep_the_fingerprints_of_earlier_results():
    source = "import helper\ndef bench_a():\n    return helper.layer(name='data').run\n"
    write({"b.py": source, "helper.py": "N = 1", "data/a.txt": "", "notes.txt": ""})
    assert tasks("b.py")[0].fingerprint == "3a973bf9922a491c"
    assert tasks(command="python b.py > notes.txt")[0].fingerprint == "4382d949a8d97f3e"


def test_links_are_followed_and_loops_are_not():
    write({"b.py": bench("os.walk(HERE / 'cases')"), "../far/a.txt": "1", "asv/__init__.py": ""})
    for link, target in {"cases": "../far", "../far/loop": ".", "../far/up": "..", "asv/cases": "../cases"}.items():
        os.symlink(target, link)
    assert list(stored("b.py")) == list(stored(command="python b.py")) == ["b.py", "cases/a.txt"]
    (sources,) = select(["./asv"]).unlisted[0].lister(UnderTest()).sources.values()
    assert list(sources) == ["asv/__init__.py", "asv/cases/a.txt"]


@pytest.mark.parametrize("choice", [{"patterns": ["b.py"]}, {"patterns": [], "command": "python b.py"}])
def test_a_link_to_itself_is_passed_over(choice):
    write({"b.py": bench("os.listdir('cases')"), "cases/1": "", "asv/__init__.py": "", "data": ""})
    for link in map(Path, ("cases/self", ".self", "asv/self")):
        link.symlink_to(link.name)
    assert list(stored(*choice["patterns"], command=choice.get("command"))) == ["b.py", "cases/1"]
    assert select(["./asv"], data="data").unlisted


def test_data_is_hashed_through_its_links_and_keeps_its_place():
    def workload(text):
        write({"b.py": bench("glob.glob('set/linked/*')"), "../far/a.txt": text})
        return tasks("b.py", data="set")[0].workload

    Path("set").mkdir()
    os.symlink("../../far", "set/linked")
    first = workload("1")
    assert first.identity != workload("2").identity
    assert list(stored("b.py", data="set")) == ["b.py"]
    assert Path("../far").resolve() in first.mounts({}).values()
    assert (copy_of(first) / "set/linked/a.txt").is_symlink()


def test_a_file_in_a_big_folder_takes_only_what_it_shows_that_it_reads(monkeypatch):
    for module in (folder, inputs):
        monkeypatch.setattr(module, "MOST_FILES", 20)
    write({f"other/{number}.txt": "" for number in range(30)} | {"cases/a.txt": ""})
    write({"b.py": bench("sys.path.append(HERE)", "configure(HERE)", "(HERE / 'cases').glob('*')")})
    assert list(stored("b.py")) == ["b.py", "cases/a.txt"]
    write({"b.py": bench("HERE.rglob('*.txt')")})
    with pytest.raises(UsageError, match="--data"):
        tasks("b.py")


@pytest.mark.parametrize("choice", [{"patterns": ["b.py"]}, {"patterns": [], "command": "python b.py"}])
def test_a_result_holds_the_code_and_only_the_hash_of_the_rest(choice):
    def held(**options):
        files = stored(*choice["patterns"], command=choice.get("command"), **options)
        return {path for path, text in files.items() if text is not None}, set(files)

    write({"b.py": bench("import helper, local  # and notes.cfg", "open('.env'), open('conf/a.json')")})
    write(dict.fromkeys(["helper.py", "local.py", ".env", "conf/a.json", "notes.cfg"], "A = 1"))
    Path("local.py").chmod(0o600)
    assert held() == ({"b.py", "helper.py"}, {"b.py", "helper.py", "local.py", ".env", "conf/a.json"})
    assert held(embed=["conf/*.json"])[0] == {"b.py", "helper.py", "conf/a.json"}


def test_every_way_to_define_a_benchmark_is_listed():
    source = """
import functools
from more import bench_imported
async def bench_async(n=1): pass
try:
    import missing
    def bench_optional(): pass
except ImportError: pass
def make(n): pass
bench_made = functools.partial(make, 3)
bench_lambda = lambda n=2: make
bench_sizes, bench_dir = [1, 2], "x"
bench_table = make(1)
print(bench_table)
"""
    write({"b.py": source, "more.py": "def bench_imported(n=3): pass", "only/c.py": "async def bench_c(): pass"})
    labels = ["b/imported n=3", "b/async n=1", "b/optional", "b/made", "b/lambda n=2"]
    assert [task.label for task in tasks("b.py")] == labels
    assert [task.label for task in tasks("./only")] == ["c"]


@pytest.mark.parametrize("hidden", ["class A:\n    def bench_b(self): pass", "globals()[f'bench_{1}'] = bench_a"])
def test_a_benchmark_that_cannot_be_listed_is_refused(hidden):
    write({"b.py": f"def bench_a(): pass\n{hidden}"})
    with pytest.raises(UsageError, match="cannot be listed"):
        tasks("b.py")
    assert len(tasks("b.py::*")) == 1


def test_code_that_holds_a_secret_or_is_only_spoken_of_stays_out_of_a_result():
    write({"run.sh": '. ./env.sh\necho "run deploy.sh first"\npython b.py', "env.sh": "export API_TOKEN=abcdefgh"})
    write({"b.py": "import secrets, settings, sorting", "secrets.py": "A = 1", "deploy.sh": "true"})
    write({"settings.py": "db_password = 'hunter2hunter2'", "sorting.py": "f(key=operator.neg, pad_token='endoftext')"})
    held = {path for path, text in stored(command="sh run.sh").items() if text is not None}
    assert held == {"run.sh", "b.py", "sorting.py"}


def test_a_listing_that_depends_on_a_param_is_never_dropped_for_its_size(monkeypatch):
    for module in (folder, inputs):
        monkeypatch.setattr(module, "MOST_FILES", 20)
    write({f"cases/small/{number}.txt": "" for number in range(15)})
    write({"b.py": bench("(HERE / 'cases' / size).glob('*.txt')")})
    assert len(stored("b.py")) == 16


def test_a_listing_by_an_absolute_path_is_fingerprinted_and_must_be_in_sight():
    far = Path("../far").resolve()
    write({"b.py": bench(f"glob.glob('{far}/*.txt')"), "../far/a.txt": "1"})
    (before,) = tasks("b.py")
    write({"../far/b.txt": "2"})
    assert tasks("b.py")[0].fingerprint != before.fingerprint
    far.rename(far.with_name("gone"))
    with pytest.raises(Failure, match="cannot see those files"):
        complete_copy(before.spec, replaces=False)
