"""Pythons and dependencies of a release's time, from the real index."""

import datetime

from pinbench.build.pinning import Needs, Pinner, SharedWheels, versions_of
from pinbench.build.requirements import UserPins
from tests.support.supervisors import resolved_from

NOTHING = UserPins(None, {}, {})


def pythons(*setups):
    builds = list(map(resolved_from, setups))
    return list(map(Pinner(builds).python, builds))


def needs(year, *requirements):
    return Needs("3.6", datetime.date(year, 7, 1), requirements)


def versions(shared, wanted, extras=NOTHING):
    return versions_of(shared.pins(wanted, extras))


def test_setups_share_a_python_where_they_can():
    assert pythons("pypi:numpy@1.19.5") == ["3.8"]
    assert pythons("pypi:numpy@1.19.5", "pypi:numpy@1.15.4") == ["3.6", "3.6"]
    assert pythons("pypi:numpy@1.15.4", "pypi:numpy@1.21.0", "pypi:numpy@1.26.0") == ["3.7", "3.7", "3.11"]
    assert pythons("pypi:numpy@1.19.5 --python 3.9", "mxnet") == ["3.9", "3.6"]


def test_dependencies_are_those_of_the_oldest_setups_time():
    old, new = needs(2017, "numpy", "filelock"), needs(2020, "numpy", "six")
    shared = SharedWheels([new, old])
    # filelock had no wheel until 2018, and does not drag NumPy along.
    assert versions(shared, old) == {"numpy": "1.13.0", "filelock": "3.0.12"}
    assert versions(shared, new) == {"numpy": "1.13.0", "six": "1.10.0"}


def test_a_conflict_costs_only_its_own_package():
    old, new = needs(2018, "numpy<1.15", "six"), needs(2019, "numpy>1.16", "six")
    shared = SharedWheels([old, new])
    assert versions(shared, old) == {"numpy": "1.14.5", "six": "1.11.0"}
    assert versions(shared, new) == {"numpy": "1.16.4", "six": "1.11.0"}


def test_a_users_pin_beats_the_packages_and_changes_only_its_own_setup():
    wanted = needs(2018, "numpy<1.15", "six")
    shared = SharedWheels([wanted, wanted])
    assert versions(shared, wanted, UserPins(None, {}, {"numpy": "numpy==1.19.5"})) == {
        "numpy": "1.19.5",
        "six": "1.11.0",
    }
    assert versions(shared, wanted)["numpy"] == "1.14.5"


def test_a_wheel_never_replaces_the_numpy_of_a_conda_target():
    resolved = resolved_from("scipy:mkl --with pandas")
    assert versions_of(Pinner([resolved]).lock(resolved, None).wheels).keys() & {"pandas", "numpy"} == {"pandas"}
