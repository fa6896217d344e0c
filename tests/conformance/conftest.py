from pinbench.build.targets import all_targets, outside_targets
from tests.conformance.probing import setups_of


def pytest_generate_tests(metafunc):
    """Every target's builds, or only those of --targets."""
    outside, interpreter = (metafunc.config.getoption(name) for name in ("targets", "interpreter"))
    targets = (outside_targets(outside) if outside else all_targets()).values()
    for name, device in (("cpu_setup", "cpu"), ("gpu_setup", metafunc.config.getoption("device"))):
        if name in metafunc.fixturenames:
            own = targets if name == "cpu_setup" else filter(_runs_on_gpus, targets)
            setups = [setup for target in own for setup in setups_of(target, device, outside, interpreter)]
            metafunc.parametrize(name, setups, ids=lambda setup: setup.split()[0])


def _runs_on_gpus(target):
    return any("gpu" in variant.devices for variant in target.file.variants.values())
