import numpy as np
import pytest

from uav_perception.imaging.registration import Registration

IR, RGB = np.array([320.0, 256.0]), np.array([640.0, 512.0])


def flight(step):
    return np.array([0.5 + 0.3 * np.sin(step / 25), 0.45 + 0.25 * np.sin(step / 17)])


@pytest.mark.parametrize(
    "true", [[[1.77, 0, 40], [0, 2.48, -38]], [[0.8, 0.05, 150], [-0.05, 0.8, 200]]]
)
def test_learns_from_a_passing_target_despite_clutter_in_each_camera(true):
    rng, registration = np.random.default_rng(0), Registration(None)
    for step in range(150):
        seen = (true @ np.append(flight(step) * IR, 1) + rng.normal(0, 1, 2)) / RGB
        registration.learn(np.array([[0.9, 0.8], flight(step)]), np.array([seen, [0.1, 0.7]]))
    points = np.array([[80, 70, 1], [240, 180, 1]]).T
    np.testing.assert_allclose(registration.affine(IR, RGB) @ points, true @ points, atol=2)


def test_two_unrelated_targets_teach_nothing():
    registration = Registration(None)
    for step in range(100):
        registration.learn(np.array([[0.9, 0.9]]), np.array([flight(step) / 2]))
    assert not registration.known


def test_a_given_map_is_kept():
    registration = Registration((1, 0, 5, 0, 1, 7))
    registration.learn(np.array([[0.5, 0.5]]), np.array([[0.5, 0.5]]))
    assert registration.affine(IR, RGB).tolist() == [[1, 0, 5], [0, 1, 7]]
