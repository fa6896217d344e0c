"""A commit installs what it locks. The versions are those of the real index."""

import json

import pytest

from pinbench import load
from pinbench.build.pinning import Pinner, versions_of
from pinbench.build.resolve import Resolved
from pinbench.build.targets import ANY_PACKAGE
from pinbench.build.wheels import WheelFacts, find_pypi_release
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import BuildError
from tests.support.cli import ONE_PROCESS, document
from tests.support.history import History
from tests.support.supervisors import resolved_from

PYPROJECT = """
[project]
name = "mine"
version = "1"
dependencies = ["six>=1.11"]
[build-system]
requires = ["setuptools>=61"]
"""
WHEEL = WheelFacts("mine", "1", None, ["six>=1.11"], ["idna; extra == 'web'", "attrs; extra == 'test'"], frozenset())
REGISTRY = 'source = { registry = "https://example.org/simple" }'


def wheel(name, version):
    return find_pypi_release(name, version).wheel("3.7")


def uv_lock(six):
    def package(name, version):
        pin = wheel(name, version)
        wheels = f'wheels = [{{ url = "https://example.org/{pin.file}", hash = "sha256:{pin.sha256}" }}]'
        return f'[[package]]\nname = "{name}"\nversion = "{version}"\n{REGISTRY}\n{wheels}\n'

    return f"""version = 1
requires-python = "==3.7.*"
[[package]]
name = "mine"
version = "1"
source = {{ editable = "." }}
dependencies = [{{ name = "six" }}, {{ name = "colorama", marker = "sys_platform == 'win32'" }}]
[package.dev-dependencies]
dev = [{{ name = "idna" }}]
{package("six", six)}{package("colorama", "0.4.1")}{package("idna", "2.7")}"""


def poetry_lock(six):
    return f"""
[[package]]
name = "six"
version = "{six}"
python-versions = ">=2.7, !=3.0.*"
files = [{{file = "six.whl", hash = "sha256:{wheel("six", six).sha256}"}}]
[[package]]
name = "six"
version = "1.16.0"
python-versions = "^3.9"
[metadata]
python-versions = "~2.7 || ~3.7"
content-hash = ""
"""


def pylock(six):
    return f"""lock-version = "1.0"
requires-python = "==3.7.*"
default-groups = ["main"]
packages = [
  {{name = "six", version = "{six}", marker = "'main' in dependency_groups"}},
  {{name = "idna", version = "2.7", marker = "'web' in extras"}},
  {{name = "mine", directory = {{path = "."}}}},
]"""


def pdm_lock(six):
    metadata = '[metadata]\nlock_version = "4.5.0"\ntargets = [{requires_python = "==3.7.*"}]'
    return f'{metadata}\n[[package]]\nname = "six"\nversion = "{six}"'


def pipfile_lock(six):
    return json.dumps({"_meta": {"requires": {"python_version": "3.7"}}, "default": {"six": {"version": f"=={six}"}}})


@pytest.fixture
def history(tmp_path, monkeypatch):
    history = History(tmp_path / "project", month="2024-03")
    history.commit("unlocked", {"pyproject.toml": PYPROJECT})
    monkeypatch.chdir(history.path)
    return history


def installed(*setups, later=()):
    """The Python and the wheels of each setup. Those that come later do so as in a bisection."""
    first = [resolved_from(setup) for setup in setups]
    pinner = Pinner(first)
    pinner.share([(each, WHEEL) for each in first])
    locks = [pinner.lock(each, WHEEL) for each in (*first, *map(resolved_from, later))]
    return [{"python": lock.python} | versions_of(lock.wheels) for lock in locks]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("uv.lock", uv_lock),
        ("poetry.lock", poetry_lock),
        ("pylock.toml", pylock),
        ("pdm.lock", pdm_lock),
        ("Pipfile.lock", pipfile_lock),
    ],
)
def test_each_commit_gets_its_own_lock_and_a_python_that_suits_it(history, file, text):
    for version in ("1.12.0", "1.11.0", "1.15.0"):
        history.commit(version, {file: text(version), "requirements.txt": "six==1.13.0"})
    assert installed("project@HEAD~2", "project@HEAD", later=["project@HEAD~1"]) == [
        {"python": "3.7", "six": version} for version in ("1.12.0", "1.15.0", "1.11.0")
    ]


def test_requirements_are_read_as_pip_reads_them(history):
    files = {
        "requirements.txt": "--index-url https://example.org\n-e .[web]\n-r deps/base.txt  # the rest\n",
        "deps/base.txt": "-c ../held.txt\n-r base.txt\npytz>=2011k\n"
        f"six==1.12.0 \\\n  --hash=sha256:{wheel('six', '1.12.0').sha256}\n  # via mine\n"
        "numpy==1.14.5 ; sys_platform == 'linux'\npywin32==1 ; os_name == 'nt'\n./windows ; os_name == 'nt'",
    }
    (history.path / "held.txt").write_text("pytz==2018.3\r\nidna==2.7", "utf-16")
    history.commit("locked", files)
    # That NumPy has no wheel for a later Python. The unlocked commit takes no version from the lock.
    assert installed("project@HEAD", "project@HEAD~1") == [
        {"python": "3.7", "idna": "2.7", "numpy": "1.14.5", "pytz": "2018.3", "six": "1.12.0"},
        {"python": "3.7", "six": "1.16.0"},
    ]


def test_with_replaces_a_locked_version_and_a_bare_name_takes_it(history):
    history.commit("locked", {"uv.lock": uv_lock("1.12.0")})
    assert installed("project@HEAD --with six==1.10.0", "project@HEAD --with idna") == [
        {"python": "3.7", "six": "1.10.0"},
        {"python": "3.7", "six": "1.12.0", "idna": "2.7"},
    ]


def test_a_patch_of_the_lock_counts(history, tmp_path):
    history.commit("locked", {"pylock.toml": pylock("1.12.0")})
    history.write({"pylock.toml": pylock("1.15.0")})
    (tmp_path / "bump.diff").write_text(history.git("diff"))
    found = installed("project@HEAD", f"project@HEAD --patch {tmp_path}/bump.diff")
    assert [each["six"] for each in found] == ["1.12.0", "1.15.0"]


@pytest.mark.parametrize(
    ("file", "text", "advice"),
    [
        ("requirements.txt", "six==1.10.0", r"(?s)requirements.txt locks cannot.*six>=1.11.*lock again"),
        ("requirements.txt", f"six==1.12.0 --hash=sha256:{'0' * 64}", "no wheel of six 1.12.0.*hash"),
        ("requirements.txt", "six==1.12.0\n-r ../gone.txt", "includes ../gone.txt"),
        ("requirements.txt", "<<<<<<< HEAD\nsix==1.12.0", "is not a requirement"),
        ("requirements.txt", "-e git+https://example.org/a.git@v1#egg=six", "takes six from git.*--with six=="),
        ("uv.lock", "version = [", "Cannot read uv.lock"),
        ("uv.lock", "version = 99", "Cannot read uv.lock"),
        ("poetry.lock", "", "Cannot read poetry.lock"),
        ("pylock.toml", pylock("1.12.0").replace("3.7", "3.8"), "not for Python 3.7"),
    ],
    ids=["stale", "hash", "include", "conflict", "git", "broken", "future", "empty", "python"],
)
def test_a_lock_that_cannot_be_kept_fails_the_build(history, file, text, advice):
    history.commit("locked", {file: text})
    with pytest.raises(BuildError, match=advice):
        installed("project@HEAD --python 3.7")


@pytest.mark.integration
def test_what_has_no_wheel_is_built_and_a_result_reproduces_it_all(history, tmp_path):
    """The project is an application of uv's, whose two modules setuptools would refuse."""
    sdist = find_pypi_release("docopt", "0.6.2").sdist
    lock = uv_lock("1.12.0").replace("editable", "virtual").replace("}]", '}, {name="docopt"}, {name="part"}]', 1)
    lock += f'[[package]]\nname = "docopt"\nversion = "0.6.2"\n{REGISTRY}\n'
    lock += f'sdist = {{ url = "https://example.org/docopt-0.6.2.tar.gz", hash = "sha256:{sdist.sha256}" }}\n'
    lock += '[[package]]\nname = "part"\nversion = "1"\nsource = { editable = "libs/part" }\n'
    files = {"pyproject.toml": PYPROJECT.partition("[build-system]")[0], "one.py": "", "two.py": "", "uv.lock": lock}
    setup = "from setuptools import setup\nsetup(name='part', version='1', py_modules=['part'])"
    history.commit("locked", files | {"libs/part/setup.py": setup, "libs/part/part.py": "VALUE = 100"})
    history.commit("later", {"uv.lock": uv_lock("1.15.0"), "libs/part/part.py": "VALUE = 200"})
    code = "import docopt, one, part, six\ndef bench_b():\n    return lambda: part.VALUE + int(six.__version__[2:4])"
    (tmp_path / "b.py").write_text(code)

    options = ("-w", tmp_path / "b.py", "--runtime", "local", *ONE_PROCESS, "-o", tmp_path / "run.json")
    assert document("run", "project@HEAD~1", *options)["cases"][0]["replicates"][0]["output"] == [112]
    recipe = load(tmp_path / "run.json").build.recipe
    stored = Resolved(resolved_from("project --repo .").setup, ANY_PACKAGE, None, None, recipe)
    assert Builder(Runtime("local"), []).build(stored).recipe == recipe
