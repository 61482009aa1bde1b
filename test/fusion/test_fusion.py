import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pymap3d
import pytest
from helpers import BIRD, DRONE, at, camera_track, camera_tracks

from uav_perception.datatypes import (
    AcousticReport,
    AdsbReport,
    Aircraft,
    Alert,
    FusedTracks,
    LensReport,
    RadarPlot,
    RadarReport,
    RfReport,
    RfSignal,
    SiteStatus,
    TrackState,
    Unreadable,
    likeliest,
)
from uav_perception.evaluation.air_picture import gospa, tally
from uav_perception.fusion.geometry import spherical, yaw_of
from uav_perception.imaging.lenses import lens_of, pixels_through
from uav_perception.pipeline import Fusion, Pipeline
from uav_perception.simulation.airfield_life import AirfieldLife
from uav_perception.simulation.airport import BAG_EPOCH, Airport
from uav_perception.simulation.cameras import aim_of
from uav_perception.sitefile.loading import load_site
from uav_perception.sitefile.places import Road
from uav_perception.sitefile.sensors import Camera, Lens, Mount


def path(time):
    return np.array([10 - time, 150 - 3 * time, 25.0])


class Scene:
    """Exact reports from the example site's sensors, ten times a second."""

    def __init__(self, site):
        self.site, self.fusion, self.results, self.step = site, Fusion(site, exercise=False), [], 0

    def play(
        self,
        seconds,
        *,
        camera=(),
        second=(),
        radar=(),
        sound=(),
        rf=(),
        adsb=(),
        silent=(),
        elevation=True,
        late=0,
    ):
        for _ in range(round(10 * seconds)):
            self.step += 1
            time = self.step / 10
            then = time - late * (self.step % 3) / 2
            heard = [(0.95, 0, self.bearing(p(time), self.site.microphones)) for p in sound]
            signals = [RfSignal(0.9, self.bearing(p(time), self.site.rf)) for p in rf]
            reports = {
                rig.name: self.seen(rig, time, own)
                for rig, own in zip(self.site.rigs, (camera, second), strict=False)
            } | {
                "radar": RadarReport(
                    at(then), "radar", tuple(self.plot(p(then), elevation) for p in radar)
                ),
                "array": AcousticReport(at(time), "array", *(heard or [(0.05, 0)])[0]),
                "scanner": RfReport(at(time), "scanner", tuple(signals)),
                "transponders": AdsbReport(
                    at(time), "transponders", tuple(own(time) for own in adsb)
                ),
            }
            for sensor in self.site.sensors:
                if sensor.name not in silent:
                    self.fusion.intake.add(reports[sensor.name], at(time))
            self.results += self.fusion.advance(at(time))
        return self.of(FusedTracks)[-1].tracks

    def of(self, kind):
        return [result for result in self.results if isinstance(result, kind)]

    def story(self):
        return [(alert.level, alert.event, alert.reason) for alert in self.of(Alert)]

    def levels(self):
        return {alert.id: alert.level for alert in self.of(Alert)}

    def seen(self, rig, time, targets):
        lens = getattr(self, "lens", None) or lens_of(rig.rgb, (640, 512))
        rays = [(where(time) - rig.position) @ aim_of(rig, (0, 0)) for _, where, _ in targets]
        pixels = pixels_through(lens, np.array(rays)) + 0.5 if rays else []
        tracks = [
            camera_track(own[0], pixel, own[2]) for own, pixel in zip(targets, pixels, strict=True)
        ]
        report = camera_tracks(at(time), *tracks)
        return replace(report, view=replace(report.view, rig=rig.name))

    def plot(self, position, with_elevation):
        azimuth, elevation, distance = spherical(position - self.site.radars[0].position)
        return RadarPlot(distance, azimuth - yaw_of(0), elevation if with_elevation else math.nan)

    def bearing(self, position, listeners):
        return spherical(position - listeners[0].position)[0] - yaw_of(0)

    def aircraft(self, where, height="height_ellipsoid", error=0):
        def say(time):
            origin = self.site.origin
            place = (origin.latitude, origin.longitude, origin.height("ellipsoid"))
            *position, up = pymap3d.enu2geodetic(*where(time), *place)
            up -= origin.geoid_height * (height == "height_barometric")
            return Aircraft(
                str(id(where)), *position, velocity=where(1) - where(0), **{height: up + error}
            )

        return say


@pytest.fixture
def scene(site):
    return Scene(site)


@pytest.fixture
def stereo(site):
    second = site.rigs[0].model_copy(
        update={"name": "east", "position": (80, 0, 8), "heading": -28}
    )
    return Scene(site.with_only(site.rigs[0], second))


@pytest.mark.parametrize("elevation", [True, False])
def test_all_sensors_make_one_track_and_one_alarm_with_its_evidence(scene, elevation):
    (track,) = scene.play(
        5, camera=[(7, path, DRONE)], radar=[path], sound=[path], rf=[path], elevation=elevation
    )
    np.testing.assert_allclose(track.position, path(5), atol=1)
    np.testing.assert_allclose(track.velocity, (-1, -3, 0), atol=0.5)
    assert (track.sensors, track.sightings[0].track_id) == (
        ("array", "radar", "scanner", "tower"),
        7,
    )
    assert scene.story() == [("alarm", "new", "")]
    assert "camera: drone 94%" in scene.of(Alert)[0].evidence


def test_a_camera_alone_gives_a_line_of_sight_and_no_range_and_alarms(scene):
    (track,) = scene.play(4, camera=[(7, path, DRONE)])
    assert not track.has_range
    assert (track.azimuth, track.elevation) == pytest.approx(spherical(path(4) - (0, 0, 8))[:2])
    assert scene.story() == [("alarm", "new", "")]


def test_two_cameras_triangulate_one_track_that_keeps_its_identity_with_one(stereo):
    (both,) = stereo.play(3, camera=[(7, path, DRONE)], second=[(2, path, DRONE)])
    np.testing.assert_allclose(both.position, path(3), atol=0.2)
    (one,) = stereo.play(6, camera=[(7, path, DRONE)])
    (again,) = stereo.play(2, camera=[(7, path, DRONE)], second=[(3, path, DRONE)])
    assert (one.has_range, again.has_range, both.id, both.id) == (False, True, one.id, again.id)
    assert stereo.story() == [("alarm", "new", "")]


def test_lines_of_sight_that_only_meet_in_passing_or_in_one_plane_make_no_ghost(stereo):
    def climbing(time):
        return path(time) + np.array([12, 5, 4 * (time - 2)])

    def beside(time):
        return path(time) + np.array([14, 0, 0])

    stereo.play(4, camera=[(1, path, BIRD)], second=[(2, climbing, BIRD)])
    both = [(3, path, BIRD), (4, beside, BIRD)]
    stereo.play(4, camera=both, second=both)
    assert not any(t.has_range for picture in stereo.of(FusedTracks) for t in picture.tracks)


def test_identity_and_name_survive_hand_over_both_ways(scene):
    (first,) = scene.play(3.5, camera=[(7, path, DRONE)])
    scene.play(2, camera=[(7, path, DRONE)], radar=[path])
    (by_radar,) = scene.play(5, radar=[path])
    scene.play(1, camera=[(8, path, DRONE)], radar=[path])
    (last,) = scene.play(6, camera=[(8, path, DRONE)])
    assert first.id == by_radar.id == last.id
    assert (by_radar.has_range, last.has_range) == (True, False)
    assert scene.story() == [("alarm", "new", "")]


def test_a_track_that_radar_drops_for_a_while_comes_back_as_itself(scene):
    (before,) = scene.play(3, radar=[path])
    assert scene.play(3) == ()
    assert scene.play(2, radar=[path])[0].id == before.id


def test_late_and_out_of_order_reports_are_used(scene):
    def fast(time):
        return np.array([25 * time - 60, 300, 40])

    (track,) = scene.play(6, radar=[fast], late=1.8)
    np.testing.assert_allclose(track.position, fast(6), atol=1)
    assert not scene.fusion.intake.faults.counts


@pytest.mark.parametrize("further", [1.5, 8])
def test_a_drone_passing_in_front_of_a_radar_target_keeps_its_alarm(scene, further):
    def behind(time):
        return (
            (0, 0, 8) + further * (path(4) - (0, 0, 8)) + np.array([5 * further * (time - 4), 0, 0])
        )

    scene.play(8, camera=[(7, path, DRONE)], radar=[behind])
    assert scene.story() == [("alarm", "new", "")]


def light_aircraft(time):
    return np.array([30 * time - 150, 140, 35])


@pytest.mark.parametrize(("height", "error"), [("height_ellipsoid", 0), ("height_barometric", 70)])
def test_adsb_explains_a_radar_track_in_the_zone(scene, height, error):
    (track,) = scene.play(
        8, radar=[light_aircraft], adsb=[scene.aircraft(light_aircraft, height, error)]
    )
    np.testing.assert_allclose(track.position, light_aircraft(8), atol=4)
    assert (likeliest(track.class_probabilities), track.sensors) == (
        "airplane",
        ("radar", "transponders"),
    )
    assert scene.story() == []


def test_adsb_does_not_explain_a_drone_beneath_it(scene):
    def beneath(time):
        return light_aircraft(4) + np.array([0, 2 * time, -20])

    scene.play(
        8,
        radar=[light_aircraft, beneath],
        adsb=[scene.aircraft(light_aircraft, "height_barometric")],
    )
    assert list(scene.levels().values()) == ["caution"]


@pytest.mark.parametrize(("drift", "level"), [(0, "caution"), (12, "alarm")])
def test_a_drone_in_front_of_an_adsb_aircraft_still_alerts(scene, drift, level):
    def behind(time):
        return (0, 0, 8) + 9 * (path(time) - (0, 0, 8)) + np.array([drift * time, 0, 0])

    scene.play(2, radar=[behind], adsb=[scene.aircraft(behind)])
    scene.play(8, camera=[(7, path, DRONE)], radar=[behind], adsb=[scene.aircraft(behind)])
    assert list(scene.levels().values()) == [level]


@pytest.mark.parametrize("sensor", ["radar", "sound", "rf"])
def test_radar_sound_or_rf_alone_raises_a_caution_however_long_it_lasts(scene, sensor):
    scene.play(20, **{sensor: [path]})
    assert scene.story() == [("caution", "new", "")]


def test_sound_without_a_bearing_raises_a_caution_and_with_rf_an_alarm(scene):
    scene.bearing = lambda *_: math.nan
    scene.play(4, sound=[path])
    (track,) = scene.play(3, sound=[path], rf=[path])
    assert (track.sensors, list(scene.levels().values())) == (("array", "scanner"), ["alarm"])


def test_a_silent_sensor_is_no_evidence_and_a_second_look_no_proof(scene, stereo):
    doubtful = np.array([0.6, 0.3, 0.05, 0.05])
    (heard_nothing,) = scene.play(3, camera=[(7, path, doubtful)], radar=[path])
    (two_looks,) = stereo.play(3, camera=[(7, path, doubtful)], second=[(7, path, doubtful)])
    for track in (heard_nothing, two_looks):
        assert track.class_probabilities[0] == pytest.approx(0.6)


def test_a_gull_is_quiet_and_is_not_blamed_for_a_drones_sound(scene):
    scene.play(4, camera=[(7, path, BIRD)], radar=[path])
    assert scene.story() == []
    tracks = scene.play(3, camera=[(7, path, BIRD)], radar=[path], sound=[path])
    assert [track.sensors for track in tracks] == [("radar", "tower"), ("array",)]


def test_a_long_known_gull_that_is_then_called_a_drone_raises_a_caution_and_in_time_an_alarm(scene):
    def hovering(time):
        return path(0)

    scene.play(6, camera=[(7, hovering, BIRD)], radar=[hovering])
    scene.play(8, camera=[(7, hovering, DRONE)], radar=[hovering])
    assert scene.story() == [("caution", "new", "")]
    scene.play(25, camera=[(7, hovering, DRONE)], radar=[hovering])
    assert scene.story()[1:] == [("alarm", "update", "")]


@pytest.mark.parametrize(("north", "up", "alerts"), [(100, 1, 0), (100, 30, 1), (140, 1, 1)])
def test_only_a_low_track_on_a_road_is_a_vehicle(site, north, up, alerts):
    road = Road(name="a", polygon=[(-400, 95), (400, 95), (400, 105), (-400, 105)])
    scene = Scene(site.model_copy(update={"roads": (road,)}))
    scene.play(8, radar=[lambda time: np.array([10 * time, north, up])])
    assert len(scene.levels()) == alerts


def test_scattered_radar_clutter_raises_nothing(scene):
    rng = np.random.default_rng(0)
    scene.play(30, radar=[lambda _: rng.uniform((-500, 50, 0), (500, 900, 100))] * 10)
    assert scene.story() == []
    assert np.mean([len(picture.tracks) for picture in scene.of(FusedTracks)]) < 0.3


@pytest.mark.parametrize(
    ("sensor", "parts", "zones"),
    [
        ("radar", ("radar",), ("runway",)),
        ("array", ("array",), ("runway",)),
        ("transponders", ("transponders",), ()),
        ("tower", ("tower/rgb", "tower/ir"), ("runway",)),
    ],
)
def test_a_dead_sensor_raises_a_coverage_alert_within_two_seconds(scene, sensor, parts, zones):
    scene.play(1)
    status = scene.of(SiteStatus)[-1]
    assert (status.state, status.mode) == ("clear", "unconfigured")
    scene.play(2, silent=[sensor])
    assert (scene.of(SiteStatus)[-1].state, scene.of(SiteStatus)[-1].silent_sensors) == (
        "degraded",
        parts,
    )
    assert {alert.zones for alert in scene.of(Alert)} == {zones}
    scene.play(0.1)
    assert scene.of(SiteStatus)[-1].state == "clear"
    assert set(scene.story()) == {("coverage", "new", "silent"), ("coverage", "end", "restored")}


def test_a_clock_that_wavers_at_the_limit_is_no_silence_but_one_that_then_stops_is(site):
    intake = Fusion(site.with_only(*site.adsb), exercise=False).intake
    for second, ahead in enumerate([0.9, 1.1, 0.9, 1.1, 1.1, 0.9, 1.1]):
        intake.add(AdsbReport(at(second + ahead), "transponders", ()), at(second))
        assert not intake.failures(at(second + 0.99))
    assert intake.failures(at(8))


def test_a_site_that_never_hears_anything_is_never_clear(scene):
    scene.play(11, silent=[sensor.name for sensor in scene.site.sensors])
    assert {status.state for status in scene.of(SiteStatus)} == {"degraded"}
    assert scene.story() == [("coverage", "new", "silent")] * 6
    assert scene.of(Alert)[0].evidence == ("runway: unwatched",)


def test_a_clock_jump_ends_alerts_as_lost(scene):
    (before,) = scene.play(4, camera=[(7, path, DRONE)])
    scene.step = 0
    (after,) = scene.play(4, camera=[(7, path, DRONE)])
    assert scene.story() == [("alarm", "new", ""), ("alarm", "end", "lost"), ("alarm", "new", "")]
    assert after.id != before.id


@pytest.mark.parametrize(
    "report",
    [
        RadarReport(at(1), "radar", (RadarPlot(math.nan, 0),)),
        RadarReport(at(1), "radar", (RadarPlot(100, 0, 45),)),
        RadarReport(at(1), "radar", (RadarPlot(100, 0),) * 1001),
        RadarReport(at(9999), "radar", ()),
        RadarReport(at(1), "radar", (), frame="map"),
        RadarReport(at(1), "stranger", ()),
        Unreadable(at(1), "radar", "cut off"),
        AcousticReport(at(1), "array", math.nan, 0),
        RfReport(at(1), "scanner", (RfSignal(2),)),
        AdsbReport(at(1), "transponders", (Aircraft("a", math.nan, 0),)),
        LensReport(at(1), "tower", "rgb", {"size": (640, 512), "focal": (0, 0), "centre": (0, 0)}),
        camera_tracks(at(1), camera_track(1, (math.nan, 0))),
        camera_tracks(at(1), camera_track(1, (0, 0)), camera_track(1, (9, 9))),
    ],
)
def test_a_senseless_report_is_counted_and_harms_nothing(scene, report):
    scene.play(1, radar=[path])
    scene.fusion.intake.add(report, at(1))
    (track,) = scene.play(1, radar=[path])
    assert scene.fusion.intake.faults.counts.total() == 1
    np.testing.assert_allclose(track.position, path(2), atol=2)


def test_clutter_and_tentative_camera_tracks_are_left_out(site):
    fusion, states = (
        Fusion(site.with_only(*site.rigs), exercise=False),
        (TrackState.TENTATIVE, TrackState.CLUTTER),
    )
    tracks = [camera_track(n, (100, 100), DRONE, state) for n, state in enumerate(states)]
    fusion.intake.add(camera_tracks(at(0), *tracks), at(0))
    assert fusion.advance(at(0))[0].tracks == ()


def test_bearings_follow_the_mount_and_a_missing_pose_shows(site):
    rig = site.rigs[0].model_copy(update={"mount": Mount(topic="/joints")})
    fusion, middle = Fusion(site.with_only(rig), exercise=False), camera_track(1, (320, 256))
    fusion.intake.add(camera_tracks(at(0), middle), at(0))
    assert math.isnan(fusion.advance(at(0))[0].tracks[0].azimuth)
    assert "tower/mount" in fusion.intake.failures(at(0))
    fusion.intake.add(camera_tracks(at(1), middle, pose=np.array([0.5, 0.1, 2])), at(1))
    (track,) = fusion.advance(at(1))[0].tracks
    assert (track.azimuth, track.elevation) == pytest.approx(
        (math.pi / 2 + 0.5, math.radians(5.5) + 0.1)
    )


@pytest.mark.parametrize(
    ("model", "distortion"), [("plumb_bob", (-0.3, 0.1, 0, 0, 0)), ("equidistant", (0.1, 0, 0, 0))]
)
def test_camera_info_gives_bearings_through_its_distortion(site, model, distortion):
    rig = site.rigs[0].model_copy(
        update={"rgb": Camera(topic="a", info="b"), "ir": None, "heading": 25, "roll": 10}
    )
    scene = Scene(site.with_only(rig))
    scene.lens = Lens(
        size=(640, 512), focal=(500, 510), centre=(330, 250), model=model, distortion=distortion
    )
    scene.play(1, camera=[(1, path, DRONE)])
    assert scene.of(SiteStatus)[-1].silent_sensors == ("tower/rgb_info",)
    scene.fusion.intake.add(LensReport(0, "tower", "rgb", scene.lens.model_dump()), at(1))
    (track,) = scene.play(1, camera=[(1, path, DRONE)])
    assert (track.azimuth, track.elevation) == pytest.approx(
        spherical(path(2) - (0, 0, 8))[:2], abs=1e-5
    )
    assert scene.of(SiteStatus)[-1].silent_sensors == ()


def test_gospa_charges_distance_misses_and_false_tracks():
    truth, found = (
        np.array([[0, 0, 0], [500, 0, 0]]),
        np.array([[3, 4, 0], [0, 900, 0], [0, 990, 0]]),
    )
    assert gospa(truth, found) == 5 + 3 * 25


@pytest.mark.parametrize("kinds", [("radars",), ("rigs",), ("rigs", "radars", "rf", "adsb")])
def test_published_covariances_match_the_true_errors(kinds):
    """With noise, bias, clutter and delays. For three dimensions, NEES has a mean of 3."""
    whole = load_site(Path(__file__).parents[2] / "config" / "airfield.yaml")
    site, nees = whole.with_only(*(own for kind in kinds for own in getattr(whole, kind))), []
    for seed in range(2000, 2012):
        airport = Airport(site, seed, AirfieldLife(whole, drones=True, flocks=0))
        results = Pipeline(site, pictures=False).run(airport.reports(BAG_EPOCH, 50), overlap=False)
        nees += tally(site, airport, results).nees
    assert 1.5 < np.mean(nees) < 4.5
    assert np.mean(np.array(nees) < 7.81) > 0.88
