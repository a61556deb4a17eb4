"""What pip would choose, given the declared bounds."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def allowed(name, version, system="linux", machine="x86_64"):
    where = {"sys_platform": system, "platform_machine": machine}
    named = [need for need in map(Requirement, PROJECT["dependencies"]) if need.name == name]
    return all(version in need.specifier for need in named if not need.marker or need.marker.evaluate(where))


@pytest.mark.parametrize(
    ("name", "without", "first_with"),
    [("filelock", "3.13.4", "3.14.0"), ("gymnasium", "1.2.3", "1.3.0")],
    ids=["a lock that does not block", "Taxi-v4"],
)
def test_a_version_without_what_is_used_is_ruled_out(name, without, first_with):
    assert not allowed(name, without)
    assert allowed(name, first_with)


def test_an_intel_mac_gets_the_last_numba_with_a_wheel_for_it():
    assert allowed("numba", "0.62.1", "darwin", "x86_64")
    assert not allowed("numba", "0.63.0", "darwin", "x86_64")
    assert allowed("numba", "0.63.0", "darwin", "arm64")
    assert allowed("numba", "0.63.0", "linux", "x86_64")
