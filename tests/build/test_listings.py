"""What `env:PATH` installs. The versions are those of the real indexes."""

import json
from pathlib import Path

import pytest

from pinbench.build.pinning import Pinner, versions_of
from pinbench.build.solve import conda_pins
from pinbench.build.wheels import find_pypi_release
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import PinbenchError
from tests.build.test_project_locks import pdm_lock, pipfile_lock, poetry_lock, pylock, uv_lock
from tests.support.supervisors import resolved_from
from tests.support.upgrades import package_name, publish

CLEAN = "six==1.12.0\nidna==2.7\n"
EXPECTED = {"six": "1.12.0", "idna": "2.7"}


def lock_of(setup):
    resolved = resolved_from(setup)
    return Builder(Runtime("local"), [resolved]).recipe(resolved).lock


def installed(setup):
    return versions_of(lock_of(setup).wheels)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        b"# frozen\n\n  SIX == 1.12.0  # why\nIdna==2.7 ; python_version >= '3'\ncolorama==0.4.1; os_name == 'nt'",
        b"-e .\n-e ./libs/mine\n-r more\\base.txt\n--no-binary :none:\nidna\n-c more/held.txt",
    ],
    ids=["clean", "powershell", "notepad", "comments", "includes"],
)
def test_a_list_as_people_keep_it_gives_the_same_packages(content):
    Path("more").mkdir()
    Path("more/base.txt").write_text("six==1.12.0")
    Path("more/held.txt").write_text("idna==2.7\nattrs==19.1.0")
    Path("My List@2.TXT").write_bytes(content)
    assert installed("'env:My List@2.TXT' --python 3.7") == EXPECTED


@pytest.mark.parametrize("text", [uv_lock, poetry_lock, pylock, pdm_lock, pipfile_lock])
def test_a_tools_lock_is_known_by_its_text_and_gives_its_python(text):
    Path("before").write_text(text("1.12.0"))
    lock = lock_of("env:before")
    assert (lock.python, versions_of(lock.wheels)) == ("3.7", {"six": "1.12.0"})


@pytest.mark.parametrize(("text", "option"), [(uv_lock, "--group Dev"), (pylock, "--extra web")])
def test_an_extra_or_a_group_adds_its_locked_packages(text, option):
    Path("lock").write_text(text("1.12.0").replace("default-groups", 'extras = ["web"]\ndefault-groups'))
    assert installed(f"env:lock {option}") == EXPECTED


def test_an_older_poetry_lock_leaves_out_what_only_windows_needs():
    asking = 'dependencies = {pywinpty = {version = "*", markers = "os_name == \'nt\'"}}\nfiles ='
    windows = '[[package]]\nname = "pywinpty"\nversion = "2.0.10"\n'
    Path("lock").write_text(windows + poetry_lock("1.12.0").replace("files =", asking))
    assert installed("env:lock") == {"six": "1.12.0"}


def test_what_a_list_leaves_open_is_of_its_time_and_what_it_pins_stands_even_in_conflict():
    Path("list").write_text("requests[socks]==2.20.0\nidna==2.8\n")
    found = installed("env:list --without certifi")
    assert (found["idna"], found["pysocks"], found["urllib3"], "certifi" in found) == ("2.8", "1.6.7", "1.24.1", False)


def test_hashes_choose_the_file_and_a_folder_of_wheels_is_followed():
    pin = find_pypi_release("six", "1.12.0").wheel("3.7")
    publish(Path("wheels"), 1, 0)
    Path("list").write_text(f"-f wheels\n{package_name(1)}==1.0\nsix==1.12.0 \\\n    --hash=sha256:{pin.sha256}\n")
    assert [each.name for each in lock_of("env:list").wheels] == [package_name(1), "six"]


def test_a_virtual_environment_is_read_and_not_run():
    packages = Path("project/.venv/lib/python3.9/site-packages")
    for name, version in (EXPECTED | {"mine": "0.1"}).items():
        (packages / f"{name}-{version}.dist-info").mkdir(parents=True)
        (packages / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (packages / "mine-0.1.dist-info/direct_url.json").write_text(
        json.dumps({"url": Path("project").resolve().as_uri()})
    )
    Path("project/.venv/pyvenv.cfg").write_text("home = /nowhere\nversion = 3.9.7\n")
    assert Pinner([resolved := resolved_from("env:project/.venv")]).python(resolved) == "3.9.7"
    assert installed("env:project/.venv --python 3.7") == EXPECTED


def test_condas_explicit_list_is_installed_file_for_file():
    pins = conda_pins(["python=3.7", "libstdcxx-ng", "libgomp"])
    urls = (f"https://example.org/conda-forge/{pin.subdir}/{pin.file}#{pin.sha256}" for pin in pins)
    Path("list").write_text("\n".join(["# platform: linux-64", "@EXPLICIT", *urls]))
    assert lock_of("env:list").conda == pins
    more = lock_of("env:list --with conda:numpy=1.16.6=py37haa41c4c_0 --without conda:libgomp").conda
    assert {pin.name for pin in set(more) ^ set(pins)} == {"numpy", "libgomp"}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("six==1.12.0\n\nidna 2.7", "line 3 of list, 'idna 2.7', is not a requirement"),
        ("six==1.12.0\n-r gone.txt", "line 2 of list includes gone.txt"),
        ("# mine\n-e git+https://example.org/a.git#egg=mine", "line 2 of list takes mine from git.*--without mine"),
        ("six==1.12.0\nSix==1.13.0", "line 1 of list asks for six 1.12.0, and line 2 of list for 1.13.0"),
        ("idna==2.7\nsix==1.12.7", "line 2 of list asks for six 1.12.7, which the index lacks"),
        (f"six==1.12.0 \\\n --hash=sha256:{'0' * 64}", "line 1 of list asks for six 1.12.0, with hashes"),
        ("six==1.12.0\n--extra-index-url https://a:b@example.org/x", "line 2 of list takes packages from https://ex"),
        ("@EXPLICIT\nhttps://example.org/pkgs/main/linux-64/python-3.9.7-h1.conda", "line 2 of list takes python"),
        ("version = 1\n[[package]]\nname = 1", "Cannot read list"),
        ("\n", "list is empty"),
        ("six==1.12.0\n--requirment base.txt", "line 2 of list, '--requirment base.txt', is not"),
        ("six==1.12.0 --hash=sha512:00", "line 1 of list has no SHA-256"),
        ("-f wheels\n-i https://example.org/simple\nsix==1.12.0", "line 2 of list takes packages from"),
    ],
)
def test_a_list_that_cannot_be_kept_names_its_line(text, advice):
    Path("list").write_text(text)
    with pytest.raises(PinbenchError, match=advice):
        lock_of("env:list --python 3.7")
