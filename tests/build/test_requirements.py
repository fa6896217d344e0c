"""Requirements in old spellings, and indexes that say too little."""

import contextlib
import dataclasses
import datetime
import functools
import http.server
import zipfile

import pytest

from pinbench.build import index as indexes
from pinbench.build.pinning import versions_of
from pinbench.build.solve import wheels_of_their_time
from pinbench.build.wheels import find_pypi_release, inspect_wheel
from pinbench.system.errors import BuildError, TransientBuildError
from pinbench.system.files import file_hash
from tests.support.serving import served

DAY = datetime.date(2018, 3, 1)


def wheel_with(folder, name, version, *requirements):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(path, "w") as archive:
        metadata = "\n".join([*lines, *(f"Requires-Dist: {text}" for text in requirements)])
        archive.writestr(f"{name}-{version}.dist-info/METADATA", metadata)
    return path


def test_no_requirement_of_a_wheel_is_dropped(tmp_path):
    spellings = {
        "pytz (>=2011k)": "pytz>=2011",
        "six (>=1.5.*,!=1.6-old)": "six>=1.5",
        "idna>=2.0<3 ; os_name == 'posix'": "idna>=2.0,<3; os_name == 'posix'",
        "attrs (>dev)": "attrs",
        "mock; python_version < '3.8' or extra == 'test'": "mock; python_version < '3.8' or extra == 'test'",
        "odd (about 3)": "odd (about 3)",
        "own @ git+https://example.org/own": "own @ git+https://example.org/own",
    }
    wheel = wheel_with(tmp_path, "old", "1", *spellings, "nose (>=1.0x); extra == 'test'")
    assert inspect_wheel(wheel).requirements == list(spellings.values())


@pytest.mark.parametrize("text", ["odd (about 3)", "odd @ git+https://example.org/odd"])
def test_a_requirement_that_cannot_be_met_is_named(text):
    with pytest.raises(BuildError, match="--with odd==VERSION"):
        wheels_of_their_time(["six", text], "3.6", DAY, {})


def test_a_dependency_with_an_old_spelling_of_its_own_is_not_passed_over():
    versions = versions_of(wheels_of_their_time(["pandas"], "3.6", DAY, {}))
    assert (versions["pandas"], versions["pytz"]) == ("0.22.0", "2018.3")


def test_a_withdrawn_file_yields_to_the_rest_of_its_release():
    release = find_pypi_release("six", "1.16.0")
    wheel = next(file for file in release.files if file.package_type == "wheel")
    rebuilt = [dataclasses.replace(wheel, filename=f"six-1.16.0-{build}-py3-none-any.whl") for build in (3, 2, 1)]
    rebuilt[0].is_yanked = True
    assert dataclasses.replace(release, files=rebuilt).wheel("3.8").file == rebuilt[1].filename


@pytest.fixture
def undated_index(tmp_path, monkeypatch, empty_cache):
    wheels = [wheel_with(tmp_path, "tiny", version) for version in ("1.0", "2.0")]
    with serving_undated(wheels) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        indexes.pypi_url.cache_clear()
        yield
    indexes.pypi_url.cache_clear()


@pytest.mark.usefixtures("undated_index")
def test_an_index_without_dates_serves_exact_versions_alone(empty_cache):
    with pytest.raises(TransientBuildError, match=r"no date for tiny.*PIP_INDEX_URL"):
        wheels_of_their_time(["tiny"], "3.8", DAY, {})
    assert not list(empty_cache.glob("solutions/*"))
    assert versions_of(wheels_of_their_time(["tiny==1.0"], "3.8", DAY, {})) == {"tiny": "1.0"}


@contextlib.contextmanager
def serving_undated(wheels):
    folder = wheels[0].parent
    links = (f'<a href="/{wheel.name}#sha256={file_hash(wheel)}">{wheel.name}</a>' for wheel in wheels)
    (folder / "tiny").mkdir()
    (folder / "tiny" / "index.html").write_text("".join(links))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with served(handler) as address:
        yield address
