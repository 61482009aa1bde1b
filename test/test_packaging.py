from importlib.metadata import requires

from packaging.requirements import Requirement


def test_our_requirements_leave_numpy_1_or_2_alone():
    ours = {own.name: own.specifier for own in map(Requirement, requires("uav_perception"))}
    assert all(version in ours["numpy"] for version in ("1.26.4", "2.2.0"))
    assert "4.12.0.88" not in ours["opencv-python-headless"]  # the first that needs NumPy 2
