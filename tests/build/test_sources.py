"""Refs, submodules and working trees, on real repositories."""

import hashlib
import os
import shutil
import socket
import subprocess

import pytest

from pinbench.build.ranges import resolve_all
from pinbench.build.resolve import patch_misfits, resolve, with_own_adapter
from pinbench.build.sources import SubmoduleChoice, repository
from pinbench.build.sources.patches import apply_patch, read_patch
from pinbench.commands.history import History as Bisected
from pinbench.request.setup import SetupOptions, parse_setups
from pinbench.system.errors import BuildError, UsageError
from pinbench.system.files import file_hash
from tests.support.cli import FIXTURES
from tests.support.history import History


def resolved(setup, steps=None, **options):
    repository.forget_fetches()
    return resolve_all(parse_setups([setup], SetupOptions.parse(**options)), steps)


def tree_of(setup, repo):
    return resolved(setup, repo=repo)[0].tree


def state_of(folder):
    return {path: (file_hash(path), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "pröject 1")
    for number in range(6):
        history.commit(str(number), {"value.txt": f"{number}\n"})
    history.git("tag", "v1.0", history.commits["1"])
    history.git("branch", "side", history.commits["2"])
    history.git("update-ref", "refs/pull/7/head", history.commits["3"])
    return history


@pytest.mark.parametrize("as_url", [False, True])
def test_every_kind_of_ref(history, as_url):
    repo = history.path.as_uri() if as_url else history.path
    refs = {"v1.0": 1, "1.0": 1, "side": 2, "HEAD~3": 2, "pull/7/head": 3, "pr/7~1": 2, history.commits["4"][:7]: 4}
    assert {ref: tree_of(f"project@{ref}", repo).commit for ref in refs} == {
        ref: history.commits[str(number)] for ref, number in refs.items()
    }


def test_a_mirror_follows_a_branch_and_serves_a_hash_offline(history):
    url = history.path.as_uri()
    tree_of("project@main", url)
    newest = history.commit("newest")
    assert tree_of("project@main", url).commit == newest
    history.path.rename(history.path.with_name("gone"))
    assert tree_of(f"project@{newest}", url).commit == newest
    with pytest.raises(BuildError, match="--repo"):
        tree_of("project@main", url)


def test_a_silent_server_is_given_up_on_and_its_token_is_not_shown(monkeypatch):
    assert repository.ANSWER_SECONDS < 30
    monkeypatch.setattr(repository, "ANSWER_SECONDS", 1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(BuildError, match="no answer") as error:
        tree_of("mxnet@48749a5", f"http://user:hunter2@127.0.0.1:{server.getsockname()[1]}/mxnet")
    assert "hunter2" not in str(error.value)
    assert "1.5.0 (75a9e18)" in str(error.value)


@pytest.mark.parametrize("ref", ["mian", "--upload-pack=touch", "'$(touch x)'", "^main", "HEAD~99", "pr/8"])
@pytest.mark.parametrize("as_url", [False, True])
def test_an_unknown_ref_stays_text(history, tmp_path, ref, as_url):
    with pytest.raises(UsageError, match="has no commit"):
        tree_of(f"project@{ref}", history.path.as_uri() if as_url else history.path)
    assert not list(tmp_path.rglob("x"))


def test_ambiguous_refs_are_refused(history):
    history.git("tag", "side", history.commits["0"])
    with pytest.raises(UsageError, match="tags/side or heads/side"):
        tree_of("project@side", history.path)
    tree, seen = history.git("write-tree"), set()
    while (prefix := history.git("commit-tree", tree, "-m", len(seen))[:4]) not in seen:
        seen.add(prefix)
    with pytest.raises(UsageError, match="more of the hash"):
        tree_of(f"project@{prefix}", history.path)


def test_a_shallow_clone_is_named_as_the_cause(history, tmp_path):
    history.git("clone", "--depth=1", history.path.as_uri(), tmp_path / "shallow")
    with pytest.raises(UsageError, match="--unshallow"):
        tree_of("project@HEAD~3", tmp_path / "shallow")


def test_ranges(history):
    def refs(*arguments, **options):
        return [each.setup.ref for each in resolved(*arguments, **options)]

    assert refs("mxnet@1.2.0..1.4.0") == ["1.2.0", "1.2.1", "1.3.0", "1.3.1", "1.4.0"]
    assert refs("mxnet@1.2.0..1.4.0", 3) == ["1.2.0", "1.3.0", "1.4.0"]
    assert refs("pypi:numpy@1.15.3..1.16.1") == ["1.15.3", "1.15.4", "1.16.0", "1.16.1"]
    assert refs("project@v1.0..main", 3, repo=history.path) == [history.commits[name] for name in "135"]
    with pytest.raises(UsageError, match="not an ancestor"):
        refs("project@main..v1.0", repo=history.path)


def test_a_working_tree_is_taken_as_it_is_and_left_untouched(history, tmp_path):
    history.write({"results/r.json": (FIXTURES / "documents" / "run-1.json").read_text()})
    assert tree_of("project", history.path).diff_sha256 is None
    hashes = set()
    for edit in ({"value.txt": "edited"}, {"new.py": "a"}, {"new.py": "b"}, {".gitignore": "big", "big": "0"}):
        history.write(edit)
        hashes.add(tree_of("project", history.path).diff_sha256)
    assert len(hashes - {None}) == 4

    before = state_of(history.path)
    tree_of("project", history.path).export(tmp_path / "dirty", SubmoduleChoice())
    tree_of("project@HEAD~1", history.path).export(tmp_path / "old", SubmoduleChoice())
    assert sorted(path.name for path in (tmp_path / "dirty").iterdir()) == [".gitignore", "new.py", "value.txt"]
    assert [(tmp_path / name / "value.txt").read_text() for name in ("dirty", "old")] == ["edited", "4\n"]
    assert state_of(history.path) == before


def test_a_tree_that_is_edited_before_it_is_copied_is_not_built_under_the_old_hash(history, tmp_path):
    history.write({"value.txt": "one"})
    tree = tree_of("project", history.path)
    history.write({"value.txt": "two"})
    with pytest.raises(BuildError, match="edited"):
        tree.export(tmp_path / "copy", SubmoduleChoice())


def test_submodules_come_at_their_recorded_commits_from_wherever_they_moved(history, tmp_path):
    parent = History(tmp_path / "parent")
    parent.commit("first", submodules={"lib": ("../moved-away", history.commits["2"]), "cub": ("../gone", "1" * 40)})
    tree = tree_of("project@HEAD", parent.path)
    with pytest.raises(BuildError, match=f"submodule lib is missing.*{history.commits['2']}"):
        tree.export(tmp_path / "failed", SubmoduleChoice(["lib"]))
    taken = tree.export(tmp_path / "copy", SubmoduleChoice(["lib"], {"*/moved-*": [history.path.as_uri()]}))
    assert taken == {"lib": history.commits["2"]}
    assert (tmp_path / "copy" / "lib" / "value.txt").read_text() == "2\n"


def test_an_edit_inside_a_submodule_makes_the_tree_dirty(history, tmp_path):
    parent = History(tmp_path / "parent")
    parent.git("submodule", "add", history.path, "lib")
    parent.commit("first")
    assert tree_of("project", parent.path).diff_sha256 is None
    parent.write({"lib/value.txt": "edited"})
    tree_of("project", parent.path).export(tmp_path / "copy", SubmoduleChoice())
    assert (tmp_path / "copy" / "lib" / "value.txt").read_text() == "edited"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_patch_applies_only_where_it_fits(history, tmp_path, encoding, newline):
    (tmp_path / "p.diff").write_text(history.git("diff", "HEAD~1", "HEAD"), encoding=encoding, newline=newline)
    for ref, fits, value in (("HEAD~1", True, b"5\n"), ("HEAD~2", False, b"3\n")):
        tree_of(f"project@{ref}", history.path).export(tmp_path / ref, SubmoduleChoice())
        assert apply_patch(read_patch("p.diff"), tmp_path / ref).applied == fits
        assert (tmp_path / ref / "value.txt").read_bytes() == value


def bisected(old, new, **options):
    return Bisected(*parse_setups([old, new], SetupOptions.parse(**options)), skip=[])


@pytest.fixture
def patch(history, tmp_path):
    """It fits commit 2 alone, and commit 3 has it already."""
    (tmp_path / "mend.diff").write_text(history.git("diff", history.commits["2"], history.commits["3"]))
    return {"repo": history.path, "patch": "mend.diff"}


@pytest.mark.parametrize(("ref", "cause"), [("main", "patch failed: value.txt"), ("main~2", "has that change already")])
def test_a_patch_that_does_not_apply_is_an_error(patch, ref, cause):
    with pytest.raises(BuildError, match=f"mend.diff does not apply to project@{ref}: .*{cause}"):
        resolved(f"project@{ref}", **patch)


def test_a_patch_mends_a_stretch_of_a_range_or_a_bisection(history, patch):
    def fits(builds):
        return [patch_misfits(each)[0][1] is None for each in builds]

    builds = resolved("project@v1.0..main --patch mend.diff", repo=history.path)
    assert fits(builds) == [False, True, False, False, False]
    assert fits(resolved(str(each.setup), repo=history.path)[0] for each in builds) == fits(builds)
    search = bisected("project@v1.0", "project@main", **patch)
    assert fits(resolve(search.setup(point)) for point in search.line(search.old, search.new)) == fits(builds)


def test_a_patch_that_fits_nowhere_is_an_error(patch):
    with pytest.raises(BuildError, match=r"mend.diff applies nowhere"):
        resolved("project@main~2..main", **patch)
    with pytest.raises(BuildError, match=r"mend.diff applies nowhere"):
        bisected("project@main~2", "project@main", **patch)


def test_a_patch_is_tried_inside_submodules(history, tmp_path):
    parent = History(tmp_path / "parent")
    for name in "125":
        parent.commit(name, submodules={"deps/lib": (history.path, history.commits[name])})
    prefixes = ("--src-prefix=a/deps/lib/", "--dst-prefix=b/deps/lib/")
    (tmp_path / "p.diff").write_text(history.git("diff", *prefixes, history.commits["2"], history.commits["3"]))
    assert resolved("project@main~1", repo=parent.path, patch="p.diff")
    assert bisected("project@main~2", "project@main", repo=parent.path, patch="p.diff")
    with pytest.raises(BuildError, match="does not apply"):
        resolved("project@main", repo=parent.path, patch="p.diff")


def test_a_withdrawn_release_is_bisected_and_a_range_says_that_it_is_left_out(capsys):
    releases = bisected("pypi:attrs@20.3.0", "pypi:attrs@21.2.0").releases()
    assert [point.ref for point in releases] == ["20.3.0", "21.1.0", "21.2.0"]
    assert [each.setup.ref for each in resolved("pypi:attrs@20.3.0..21.2.0")] == ["20.3.0", "21.2.0"]
    assert "leaves out 21.1.0 (withdrawn)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "variables",
    [{"GIT_ALLOW_PROTOCOL": "ssh"}, {"GIT_CONFIG_KEY_0": "protocol.file.allow", "GIT_CONFIG_VALUE_0": "never"}],
)
def test_the_users_ban_of_a_protocol_holds(history, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BuildError, match="'file' not allowed"):
        tree_of("project@main", history.path.as_uri())


def test_a_submodules_url_starts_no_program(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "ext")
    parent = History(tmp_path / "parent")
    parent.commit("first", submodules={"lib": (f"ext::touch {tmp_path}/ran", "1" * 40)})
    with pytest.raises(BuildError, match="submodule lib is missing"):
        tree_of("project@HEAD", parent.path).export(tmp_path / "copy", SubmoduleChoice())
    assert not (tmp_path / "ran").exists()


def test_a_file_in_git_lfs_is_its_content_and_never_its_pointer(history, tmp_path):
    digest = hashlib.sha256(b"weights").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 7\n"
    history.commit("lfs", {".gitattributes": "*.bin filter=lfs", "a/model.bin": pointer, "about.txt": pointer})
    history.write({"value.txt": "edited"})
    trees = [tree_of(setup, history.path) for setup in ("project@HEAD", "project")]
    for number, tree in enumerate(trees):
        with pytest.raises(BuildError, match=r"a/model.bin is kept in Git LFS.*git lfs fetch"):
            tree.export(tmp_path / f"lacking{number}", SubmoduleChoice())
    history.write({f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "weights"})
    for number, tree in enumerate(trees):
        tree.export(copy := tmp_path / f"copy{number}", SubmoduleChoice())
        assert [(copy / name).read_text() for name in ("a/model.bin", "about.txt")] == ["weights", pointer]


@pytest.mark.skipif(not (shutil.which("git-lfs") or os.environ.get("CI")), reason="git-lfs is not installed")
def test_lfs_files_are_fetched_for_a_url_and_for_a_clone_that_stays_as_it_was(history, tmp_path, empty_cache):
    history.git("lfs", "install", "--local")
    history.commit("lfs", {".gitattributes": "*.bin filter=lfs -text", "a/model.bin": "weights"})
    assert "oid sha256" in history.git("show", "HEAD:a/model.bin")
    cloning = ["git", "clone", "--quiet", history.path, clone := tmp_path / "clone"]
    subprocess.run(cloning, env=os.environ | {"GIT_LFS_SKIP_SMUDGE": "1"}, check=True)
    before = sorted(clone.rglob("*"))
    for number, location in enumerate((history.path.as_uri(), clone)):
        tree_of("project@HEAD", location).export(copy := tmp_path / f"copy{number}", SubmoduleChoice())
        assert (copy / "a/model.bin").read_text() == "weights"
    assert sorted(clone.rglob("*")) == before


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ("mxnet@main~4 --flag USE_MKLDNN=1", "era 0.10-1.1. has no flag USE_MKLDNN"),
        ("mxnet@main --flag USE_MKL2017=1", "era 1.2. has no flag"),
        ("mxnet@main --flag USE_OPENPM=0", "Did you mean USE_OPENMP"),
        ("mxnet@main --flag USE_OPENMP=OFF", "0 or 1"),
        ("mxnet@main --flag USE_BLAS=atlas", "Choose a variant"),
        ("mxnet@main --flag 'ADD_CFLAGS=$(shell touch x)'", "to a shell"),
        ("mxnet@main --flag --eval=x", "NAME=value"),
        ("mxnet:mklml@main", "whose variants are"),
        (f"mxnet@main --patch {__file__}", "not a patch"),
    ],
)
def test_what_a_build_would_ignore_is_refused(mini_mxnet, setup, advice):
    with pytest.raises(UsageError, match=advice):
        resolved(setup, repo=mini_mxnet.path)


@pytest.mark.parametrize(
    ("files", "adapter"),
    [
        ({"pyproject.toml": '[project]\nname = "torch"'}, "pytorch"),
        ({"setup.py": 'setup(name="torch")'}, "pytorch"),
        ({"pyproject.toml": '[project]\nname = "mine"\n[[tool.uv.index]]\nname = "torch"'}, "python"),
        ({"pyproject.toml": '[tool.poetry]\nname = "mine"\n[[tool.poetry.source]]\nname = "torch"'}, "python"),
    ],
)
def test_only_the_framework_itself_gets_its_adapter(history, files, adapter):
    history.commit("packaged", files)
    (project,) = resolved("project@main", repo=str(history.path))
    assert with_own_adapter(project).target.name == adapter
