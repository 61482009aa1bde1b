import math

import numpy as np
import pytest
from helpers import BIRD, DRONE, at, camera_track, camera_tracks

from uav_perception.datatypes import (
    AcousticReport,
    Alert,
    FusedTracks,
    RadarPlot,
    RadarReport,
    SiteStatus,
    TrackState,
)
from uav_perception.fusion.geometry import spherical, yaw_of
from uav_perception.imaging.optics import camera_axes, focal_length, pixels_of
from uav_perception.pipeline import Fusion
from uav_perception.sitefile.sensors import Mount


def path(time):
    return np.array([10 - time, 150 - 3 * time, 25.0])


class Scene:
    """Exact reports from the example site's sensors, ten times a second."""

    def __init__(self, site):
        self.site, self.fusion, self.results, self.step = site, Fusion(site, exercise=False), [], 0

    def play(self, seconds, *, camera=(), radar=(), sound=(), silent=(), elevation=True):
        for _ in range(round(10 * seconds)):
            self.step += 1
            time = self.step / 10
            reports = {
                "tower": camera_tracks(at(time), *(self.seen(time, *own) for own in camera)),
                "radar": RadarReport(
                    at(time), "radar", tuple(self.plot(p(time), elevation) for p in radar)
                ),
                "array": self.heard(time, sound),
            }
            for name, report in reports.items():
                if name not in silent:
                    self.fusion.intake.add(report, at(time))
            self.results += self.fusion.advance(at(time))
        return self.of(FusedTracks)[-1].tracks

    def of(self, kind):
        return [result for result in self.results if isinstance(result, kind)]

    def story(self):
        return [(alert.level, alert.event, alert.reason) for alert in self.of(Alert)]

    def seen(self, time, identity, where, classes):
        rig = self.site.rigs[0]
        ray = (where(time) - rig.position) @ camera_axes(yaw_of(0), math.radians(rig.tilt))
        return camera_track(
            identity, pixels_of(ray, np.array([640, 512]), focal_length(640, 20)), classes
        )

    def plot(self, position, with_elevation):
        azimuth, elevation, distance = spherical(position - self.site.radars[0].position)
        return RadarPlot(distance, azimuth - yaw_of(0), elevation if with_elevation else math.nan)

    def heard(self, time, sources):
        for where in sources:
            azimuth = spherical(where(time) - self.site.microphones[0].position)[0]
            return AcousticReport(at(time), "array", 0.95, 0, azimuth - yaw_of(0))
        return AcousticReport(at(time), "array", 0.05, 0)


@pytest.fixture
def scene(site):
    return Scene(site)


@pytest.mark.parametrize("elevation", [True, False])
def test_three_sensors_make_one_track_and_one_alarm(scene, elevation):
    (track,) = scene.play(
        5, camera=[(7, path, DRONE)], radar=[path], sound=[path], elevation=elevation
    )
    np.testing.assert_allclose(track.position, path(5), atol=1)
    np.testing.assert_allclose(track.velocity, (-1, -3, 0), atol=0.5)
    assert (track.sensors, track.sightings[0].track_id) == (("array", "radar", "tower"), 7)
    assert scene.story() == [("alarm", "new", "")]


def test_a_camera_alone_gives_a_line_of_sight_and_no_range(scene):
    (track,) = scene.play(1, camera=[(7, path, DRONE)])
    assert not track.has_range
    assert (track.azimuth, track.elevation) == pytest.approx(spherical(path(1) - (0, 0, 8))[:2])


def test_identity_and_name_survive_hand_over_both_ways(scene):
    (first,) = scene.play(2, camera=[(7, path, DRONE)])
    scene.play(2, camera=[(7, path, DRONE)], radar=[path])
    (by_radar,) = scene.play(5, radar=[path])
    scene.play(1, camera=[(8, path, DRONE)], radar=[path])
    (last,) = scene.play(5, camera=[(8, path, DRONE)])
    assert first.id == by_radar.id == last.id
    assert (by_radar.has_range, last.has_range) == (True, False)
    assert scene.story() == [("alarm", "new", "")]


@pytest.mark.parametrize("further", [1.5, 8])
def test_a_drone_passing_in_front_of_a_radar_target_keeps_its_alarm(scene, further):
    def behind(time):
        return (
            (0, 0, 8) + further * (path(4) - (0, 0, 8)) + np.array([5 * further * (time - 4), 0, 0])
        )

    scene.play(8, camera=[(7, path, DRONE)], radar=[behind])
    assert scene.story() == [("alarm", "new", "")]


@pytest.mark.parametrize("sensor", ["radar", "sound"])
def test_radar_or_sound_alone_raises_a_caution_and_no_alarm(scene, sensor):
    scene.play(5, **{sensor: [path]})
    assert scene.story() == [("caution", "new", "")]


def test_a_gull_is_quiet_and_is_not_blamed_for_a_drones_sound(scene):
    scene.play(4, camera=[(7, path, BIRD)], radar=[path])
    assert scene.story() == []
    tracks = scene.play(3, camera=[(7, path, BIRD)], radar=[path], sound=[path])
    assert [track.sensors for track in tracks] == [("radar", "tower"), ("array",)]


def test_scattered_radar_clutter_makes_no_track(scene):
    rng = np.random.default_rng(0)
    scene.play(30, radar=[lambda _: rng.uniform((-500, 50, 0), (500, 900, 100))])
    assert not any(picture.tracks for picture in scene.of(FusedTracks))


@pytest.mark.parametrize(
    ("sensor", "parts"),
    [("radar", ("radar",)), ("array", ("array",)), ("tower", ("tower/rgb", "tower/ir"))],
)
def test_a_silent_sensor_degrades_the_site_within_two_seconds(scene, sensor, parts):
    scene.play(1)
    assert (scene.of(SiteStatus)[-1].state, scene.of(SiteStatus)[-1].mode) == (
        "clear",
        "unconfigured",
    )
    scene.play(2, silent=[sensor])
    assert (scene.of(SiteStatus)[-1].state, scene.of(SiteStatus)[-1].silent_sensors) == (
        "degraded",
        parts,
    )
    scene.play(0.1)
    assert scene.of(SiteStatus)[-1].state == "clear"
    assert set(scene.story()) == {("coverage", "new", "silent"), ("coverage", "end", "restored")}


def test_a_site_that_never_hears_anything_is_never_clear(scene):
    scene.play(11, silent=["tower", "radar", "array"])
    assert {status.state for status in scene.of(SiteStatus)} == {"degraded"}
    assert len(scene.of(SiteStatus)) == 12
    assert scene.story() == [("coverage", "new", "silent")] * 4


def test_a_clock_jump_ends_alerts_as_lost(scene):
    (before,) = scene.play(3, camera=[(7, path, DRONE)])
    scene.step = 0
    (after,) = scene.play(1, camera=[(7, path, DRONE)])
    assert scene.story() == [("alarm", "new", ""), ("alarm", "end", "lost"), ("alarm", "new", "")]
    assert after.id != before.id


@pytest.mark.parametrize(
    "report",
    [
        RadarReport(at(1), "radar", (RadarPlot(math.nan, 0),)),
        RadarReport(at(1), "radar", (RadarPlot(100, 0, 45),)),
        RadarReport(at(1), "radar", (RadarPlot(100, 0),) * 1001),
        RadarReport(at(9999), "radar", ()),
        RadarReport(at(1), "stranger", ()),
        AcousticReport(at(1), "array", math.nan, 0),
        camera_tracks(at(1), camera_track(1, (math.nan, 0))),
    ],
)
def test_a_senseless_report_is_counted_and_harms_nothing(scene, report):
    scene.play(1, radar=[path])
    scene.fusion.intake.add(report, at(1))
    (track,) = scene.play(1, radar=[path])
    assert scene.fusion.intake.faults.counts.total() == 1
    np.testing.assert_allclose(track.position, path(2), atol=2)


def test_clutter_and_tentative_camera_tracks_are_left_out(scene):
    states = (TrackState.TENTATIVE, TrackState.CLUTTER)
    tracks = [camera_track(n, (100, 100), DRONE, state) for n, state in enumerate(states)]
    scene.fusion.intake.add(camera_tracks(at(0), *tracks), at(0))
    assert scene.fusion.advance(at(0))[0].tracks == ()


def test_bearings_follow_the_mount_and_a_missing_pose_shows(site):
    rig = site.rigs[0].model_copy(update={"mount": Mount(topic="/joints")})
    fusion = Fusion(site.model_copy(update={"rigs": (rig,)}), exercise=False)
    middle = camera_track(1, (320, 256))
    fusion.intake.add(camera_tracks(at(0), middle), at(0))
    assert math.isnan(fusion.advance(at(0))[0].tracks[0].azimuth)
    assert "tower/mount" in fusion.intake.silences(at(0))
    fusion.intake.add(camera_tracks(at(1), middle, pose=np.array([0.5, 0.1, 2])), at(1))
    (track,) = fusion.advance(at(1))[0].tracks
    assert (track.azimuth, track.elevation) == pytest.approx(
        (math.pi / 2 + 0.5, math.radians(5.5) + 0.1)
    )
