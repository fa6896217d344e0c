"""Releases that have no lock, commits of targets, and nightlies."""

import functools
import http.server
import shutil
from pathlib import Path

import pytest

from pinbench.build.index import download_path
from pinbench.build.layers import Stack
from pinbench.build.pinning import unshared_pins
from pinbench.build.ranges import resolve_all
from pinbench.measure.equipping import for_work
from pinbench.request.setup import SetupOptions, parse_setups
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import TransientBuildError, UsageError
from pinbench.workloads.selection import select
from tests.support.cli import ONE_PROCESS, document, pinbench
from tests.support.history import History
from tests.support.models import hugging_face_folder
from tests.support.planted import BENCH
from tests.support.serving import served
from tests.support.supervisors import resolved_from
from tests.support.wheels import PACKAGE, commit_of, wheel, write_page

NIGHTS = [f"1.0.dev2024030{day}+cpu" for day in range(1, 6)]


def builder_of(*setups, workload=None):
    resolved = resolve_all(parse_setups(setups, SetupOptions()))
    return Builder(
        Runtime("local"), [for_work(each, select([workload])) for each in resolved] if workload else resolved
    )


def recipes(*setups):
    builder = builder_of(*setups)
    return list(map(builder.recipe, builder.setups))


def versions(recipe):
    return {pin.name: pin.version for pin in (*recipe.lock.conda, *recipe.lock.wheels)}


def test_pytorch_on_a_cpu_is_conda_forges_build_with_packages_of_its_time():
    (recipe,) = recipes("pytorch@1.10.2")
    pins = versions(recipe)
    assert (recipe.variant, recipe.version, pins["pytorch"], pins["python"][:3]) == ("mkl", "1.10.2", "1.10.2", "3.9")
    assert pins["numpy"].startswith("1.22")
    assert not any("cud" in name for name in pins)


def test_a_range_holds_locked_and_unlocked_releases_and_none_that_is_only_for_gpus():
    builds = builder_of("pytorch@1.12.1..2.1.2").setups
    assert [each.release for each in builds] == ["1.12.1", "1.13.0", "1.13.1", "2.0.0", "2.1.0", "2.1.2"]
    assert {each.variant for each in builds} == {"mkl"}


def test_a_release_with_no_build_here_names_those_that_exist():
    with pytest.raises(
        UsageError, match=r"no build of 2\.0\.1 .* only as pytorch:cudnn \(for GPUs\).* 2\.0\.0, 2\.1\.0"
    ):
        resolved_from("pytorch@2.0.1")
    with pytest.raises(UsageError, match=r"built for Python 3\.7, 3\.8, 3\.9"):
        resolved_from("pytorch@1.10.2 --python 3.12")


def test_a_release_takes_the_python_of_a_locked_one_beside_it():
    assert {each.lock.python for each in recipes("onnxruntime@1.17.0", "onnxruntime")} == {"3.12"}


@pytest.mark.matrix
def test_releases_of_jax_never_share_a_jaxlib():
    assert [versions(each)["jaxlib"] for each in recipes("jax@0.4.30", "jax@0.4.31", "jax@0.4.37")] == [
        "0.4.30",
        "0.4.31",
        "0.4.36",
    ]


def test_a_variants_flags_come_before_the_users():
    flags = resolved_from("llama-cpp:openblas@0.3.16 --flag CMAKE_ARGS=-DGGML_NATIVE=ON").source.flags
    assert flags["CMAKE_ARGS"].endswith("-DGGML_BLAS_VENDOR=OpenBLAS -DGGML_NATIVE=ON")


def test_a_commit_has_its_frameworks_adapter_and_variant_under_either_name(tmp_path):
    history = History(tmp_path / "clone")
    commit = history.commit("first", {"pyproject.toml": '[project]\nname = "tinygrad"\nversion = "0.14.0"\n'})
    for target in ("tinygrad", "project"):
        (built,) = builder_of(f"{target}@main --repo {history.path}", workload="quick").setups
        assert (built.target.name, built.variant, built.tree.commit) == (
            "tinygrad",
            resolved_from("tinygrad").variant,
            commit,
        )


@pytest.mark.matrix
def test_two_releases_of_a_package_share_one_installed_pytorch(tmp_path):
    model = f"hf:{hugging_face_folder(tmp_path / 'model')}"
    builder = builder_of("pypi:transformers@4.44.2", "pypi:transformers@4.46.3", workload=model)
    made = [(each, builder.recipe(each)) for each in builder.setups]
    a, b = (Stack.of(recipe, builder._shared_wheels(each, recipe)) for each, recipe in made)

    assert a.lock == b.lock
    assert list(unshared_pins([recipe.lock for _, recipe in made])) == ["tokenizers"]
    assert [pin.file for pin in a.lock.conda if pin.name == "pytorch" and "cpu" in pin.file]
    assert len({pin.version for stack in (a, b) for pin in stack.wheels if pin.name == "tokenizers"}) == 2
    for stack, (_, recipe) in zip((a, b), made, strict=True):
        assert sorted([*stack.lock.wheels, *stack.wheels], key=str) == sorted(
            [*recipe.lock.wheels, recipe.wheel], key=str
        )


@pytest.mark.parametrize("form", ["folder", "page on disk", "server", "server with no hashes", "one page"])
def test_nightlies_are_releases_in_every_form_of_index(form, tmp_path):
    folder = tmp_path / "index" / ("" if form in ("folder", "one page") else PACKAGE)
    for version in (*NIGHTS, "1.0.dev20240303+cu126"):
        wheel(folder, version)
    if form != "folder":
        write_page(folder, with_hashes="no hashes" not in form)
    with served(functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "index")) as url:
        index = (tmp_path / "index").as_uri() if form in ("folder", "page on disk") else url
        made = recipes(f"pypi:{PACKAGE}@1.0.dev20240302..1.0.dev20240304 --index {index}")
    assert [(each.version, each.commit) for each in made] == [(version, commit_of(version)) for version in NIGHTS[1:4]]
    assert "://" not in "".join(each.model_dump_json() for each in made)


def test_an_index_gives_a_nightlys_siblings_and_stands_in_for_no_other_package(tmp_path):
    wheel(tmp_path, NIGHTS[0], requires=["pinbench-test-sibling==3.1+git1234567", "six"])
    wheel(tmp_path, "3.1+git1234567", package="pinbench-test-sibling")
    wheel(tmp_path, "99.0", package="six")
    pins = versions(*recipes(f"pypi:{PACKAGE} --index {tmp_path}"))
    assert (pins["pinbench-test-sibling"], pins["six"]) == ("3.1+git1234567", "1.16.0")


def test_a_line_of_nightlies_holds_only_what_its_index_has_in_a_known_order(tmp_path):
    for version in (
        "1.15.0.dev1",
        "1.16.0+cpu",
        "1.16.1.post1",
        "1.16.1.post2",
        "1.18.0.dev1",
        "2.0+gitf00d123",
        "2.0+git1a2b3c4",
    ):
        wheel(tmp_path, version, package="six")

    def line(refs):
        return [each.release for each in builder_of(f"pypi:six@{refs} --index {tmp_path}").setups]

    assert line("1.15.0.dev1..1.18.0.dev1") == ["1.15.0.dev1", "1.16.1.post1", "1.16.1.post2", "1.18.0.dev1"]
    assert line("1.16.0") == ["1.16.0+cpu"]
    with pytest.raises(UsageError, match="differ only in a hash"):
        line("2.0+git1a2b3c4..2.0+gitf00d123")


def test_a_fault_of_an_index_is_named(tmp_path):
    for version in (NIGHTS[0], "1.0.dev20240301+cu126"):
        path = wheel(tmp_path, version, rounds=7)
    write_page(tmp_path)
    path.write_bytes(b"damaged")
    with pytest.raises(UsageError, match=r"ambiguous.*\+cpu or .*\+cu126"):
        recipes(f"pypi:{PACKAGE}@1.0.dev20240301 --index {tmp_path}")
    with pytest.raises(TransientBuildError, match="where its index says"):
        recipes(f"pypi:{PACKAGE}@1.0.dev20240301+cu126 --index {tmp_path}")
    with pytest.raises(UsageError, match="has no wheel of torch"):
        recipes(f"pytorch --index {tmp_path}")
    with pytest.raises(UsageError, match="has no wheel of six"):
        recipes(f"pypi:six --index {tmp_path}")
    with pytest.raises(UsageError, match="leave out the variant"):
        recipes(f"pytorch:openblas --index {tmp_path}")
    with pytest.raises(UsageError, match="does not exist"):
        recipes(f"pytorch --index {tmp_path / 'missing'}")


@pytest.mark.matrix
def test_a_search_of_nightlies_gives_their_commits_and_a_nightly_is_reproduced(tmp_path):
    for at, version in enumerate(NIGHTS):
        wheel(tmp_path / "index", version, 100 if at < 3 else 500)
    Path("b.py").write_text(BENCH)
    options = ("--index", (tmp_path / "index").as_uri(), "--runtime", "local")
    ends = (f"pypi:{PACKAGE}@{version.removesuffix('+cpu')}" for version in NIGHTS[::4])
    (culprit,) = document("bisect", *ends, "-w", "b.py", "--threads", "1", "--threshold", "50%", *options)["culprits"]
    assert (culprit["candidates"], culprit["commits"]) == ([NIGHTS[3]], list(map(commit_of, NIGHTS[2:4])))

    pinbench("run", f"pypi:{PACKAGE}", "-w", "b.py", *options, *ONE_PROCESS, "-o", "r.json")
    shutil.rmtree(download_path(recipes(f"pypi:{PACKAGE} --index {options[1]}")[0].wheel).parent)
    again = document("reproduce", "r.json", "--yes", "--threshold", "900%", *options, *ONE_PROCESS)
    assert again["b"]["build"]["commit"] == commit_of(NIGHTS[-1])
