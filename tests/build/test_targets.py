import re
import shlex
import shutil
from pathlib import Path

import pytest

from pinbench.build.targets import all_targets, find_target
from pinbench.measure.side import plan_sides
from pinbench.request.setup import SetupOptions, parse_setups
from pinbench.system.errors import UsageError
from pinbench.workloads.selection import select
from tests.support.cli import ONE_PROCESS, ROOT, document, pinbench


@pytest.mark.integration
def test_the_manuals_framework_is_locked_and_measured():
    page = (ROOT / "docs" / "reference" / "adding-a-framework.md").read_text()
    for path, text in re.findall(r"^`(my-targets/.+?)`.*?```\w+\n(.*?)```", page, re.MULTILINE | re.DOTALL):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    lock, run = (shlex.split(line) for line in re.findall(r"^pinbench (.*)", page, re.MULTILINE))

    assert "pinbench lock --targets" in pinbench(*run, status=2).stderr
    pinbench(*lock)
    case = document(*run, "--runtime", "local", *ONE_PROCESS)["cases"][0]
    assert (case["status"], case["items"]) == ("ok", 64)
    assert "plain release" in pinbench("list", "--targets", "my-targets").stdout


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("mine", "[variants.a]\nload = []", r"variants\.a\.load: Extra inputs"),
        ("mine", "[variants", "Expected ']'"),
        ("pytorch", "", "none that pinbench has"),
        ("My Net", "", "lower case"),
    ],
)
def test_a_mistake_in_a_target_is_named(name, text, cause):
    folder = shutil.copytree(find_target("scipy").folder, Path(name))
    (folder / "target.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        _ = find_target(name, name).file


@pytest.mark.parametrize("target", all_targets().values(), ids=lambda target: target.name)
def test_every_declared_release_is_locked_and_gpu_locks_pin_cudnn(target):
    declared = {
        (name, each) for name, variant in target.file.variants.items() for each in variant.wheels | variant.locks
    }
    assert {(release.variant, release.version) for release in target.releases} == declared
    for release in target.releases:
        lock = target.lock(release.lock)
        has_cudnn = any("cudnn" in pin.name for pin in (*lock.conda, *lock.wheels))
        assert has_cudnn == (target.file.variants[release.variant].devices[0] == "gpu")
        assert "://" not in target.lock_path(release.lock).read_text()


def test_a_setting_is_swept_and_changes_no_fingerprint():
    setups = parse_setups(["pytorch"], SetupOptions.parse(set=("execution=Eager,compiled", "layout=channels_first")))
    sides = plan_sides(setups, None, select(["inference/alexnet"]))
    assert [list(side.settings.modes.values()) for side in sides] == [
        ["eager", "channels-first"],
        ["compiled", "channels-first"],
    ]
    assert str(sides[1].resolved.setup) == "pytorch --set execution=compiled"
    assert sides[0].known_tasks[0].fingerprint == sides[1].known_tasks[0].fingerprint
