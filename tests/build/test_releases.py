import pytest
from packaging.requirements import Requirement

from pinbench.build.targets import find_release, find_target

MXNET = find_target("mxnet")


@pytest.mark.parametrize(
    ("variant", "ref", "wheel"),
    [
        (None, None, "mxnet-1.9.1-"),
        ("openblas", None, "mxnet_native-1.8.0.post0-"),
        (None, "1.7.0", "mxnet-1.7.0.post2-"),
        (None, "1.7.0.post2", "mxnet-1.7.0.post2-"),
        (None, "v1.5", "mxnet_mkl-1.5.0-"),
        (None, "75A9E18", "mxnet_mkl-1.5.0-"),
        ("openblas", "75a9e187d00a8b7ebc71412a02ed0e3ae489d91f", "mxnet-1.5.0-"),
    ],
)
def test_a_ref_names_one_wheel(variant, ref, wheel):
    assert find_release(MXNET, variant, ref).wheel.file.startswith(wheel)


def test_the_default_variant_changes_at_1_2():
    assert [find_release(MXNET, None, ref).variant for ref in ("1.1.0", "1.2.0")] == ["mklml", "mkldnn"]


def test_the_locks_cover_target_toml_and_hold_no_urls():
    declared = {(name, wheel) for name, variant in MXNET.file.variants.items() for wheel in variant.wheels.values()}
    assert {(item.variant, f"{item.wheel.name}=={item.wheel.version}") for item in MXNET.releases} == declared
    for name, requirements in MXNET.file.locks.items():
        versions = {pin.name: pin.version for pin in MXNET.lock(name).wheels}
        assert all(versions[wanted.name] in wanted.specifier for wanted in map(Requirement, requirements.pypi))
        assert "://" not in MXNET.lock_path(name).read_text()
