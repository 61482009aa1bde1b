import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import at
from hypothesis import given
from hypothesis import strategies as st

from uav_perception.airspace.alerter import Alerter
from uav_perception.airspace.zones import Airspace
from uav_perception.datatypes import FusedTrack, FusedTracks, Sighting, TrackState
from uav_perception.sitefile.places import Zone
from uav_perception.sitefile.schema import AlertRules

SQUARE = Zone(
    name="a", polygon=[(-50, 100), (50, 100), (50, 200), (-50, 200)], floor=10, ceiling=60
)
INSIDE, OUTSIDE = (0, 150, 30), (0, 300, 30)


def track(position, drone=0.9, state=TrackState.CONFIRMED):
    classes = np.array([drone, 1 - drone, 0, 0])
    place = (np.array(position, float), np.zeros(3), np.eye(6), np.zeros(3), math.pi / 2, 0.2, 400)
    return FusedTrack(1, state, *place, classes, ("radar",), ())


def story(*scenes):
    alerter, alerts, step = Alerter(Airspace([SQUARE]), AlertRules(), "live"), [], 0
    for seconds, *tracks in scenes:
        for _ in range(round(10 * seconds)):
            step += 1
            alerts += alerter.step(FusedTracks(at(step / 10), tuple(tracks)), {})
    return alerts + alerter.close(at(step / 10))


def told(*scenes):
    return [f"{alert.level} {alert.event} {alert.reason}".strip() for alert in story(*scenes)]


@pytest.mark.parametrize(
    ("position", "zones"), [(INSIDE, ("a",)), (OUTSIDE, ()), ((0, 150, 90), ()), ((0, 150, 2), ())]
)
def test_a_zone_has_an_outline_a_floor_and_a_ceiling(position, zones):
    assert Airspace([SQUARE]).zones_of(track(position)) == zones


@pytest.mark.parametrize(
    ("sight", "zones"),
    [
        ({}, ("a",)),
        ({"reach": 90}, ()),
        ({"azimuth": 0}, ()),
        ({"elevation": 0.8}, ()),
        ({"elevation": 0.0}, ()),
        ({"elevation": math.nan}, ("a",)),
        ({"azimuth": math.nan}, ("a",)),
        ({"azimuth": math.nan, "reach": 90}, ()),
        ({"origin": np.full(3, np.nan)}, ("everywhere",)),
    ],
)
def test_without_a_range_a_track_is_wherever_it_could_be(sight, zones):
    assert Airspace([SQUARE]).zones_of(replace(track([math.nan] * 3), **sight)) == zones


def test_an_alarm_ends_as_left_only_if_the_exit_was_seen():
    assert told((1, track(INSIDE)), (3, track(OUTSIDE))) == ["alarm new", "alarm end left"]
    coasting = track(OUTSIDE, state=TrackState.COASTING)
    assert told((1, track(INSIDE)), (3, coasting), (1,)) == ["alarm new", "alarm end lost"]


def test_a_drone_outside_and_a_sure_bird_inside_are_quiet():
    assert told((5, track(OUTSIDE)), (5, track(INSIDE, 0.03))) == []


def test_a_doubtful_track_must_stay_to_raise_a_caution():
    assert told((1.5, track(INSIDE, 0.2))) == []
    assert told((3, track(INSIDE, 0.2)), (3, track(INSIDE, 0.01))) == [
        "caution new",
        "caution end dismissed",
    ]


def test_one_alert_rises_and_falls_with_the_evidence():
    scenes = (3, track(INSIDE, 0.2)), (1, track(INSIDE)), (3, track(INSIDE, 0.2))
    assert told(*scenes) == ["caution new", "alarm update", "caution update", "caution end lost"]


def test_wavering_at_the_border_or_the_threshold_does_not_flap():
    wavering = [(1, track(INSIDE)), (1, track(OUTSIDE)), (3, track(INSIDE, 0.7))] * 5
    assert told(*wavering) == ["alarm new", "alarm end lost"]


def test_a_flock_is_one_caution_but_a_drone_in_it_and_a_track_apart_have_their_own():
    flock = [replace(track((2 * n, 150, 30), 0.2), id=n) for n in range(1, 9)]
    assert told((4, *flock), (4, *flock[3:])) == [
        "caution new",
        "caution update",
        "caution end lost",
    ]
    others = replace(track(INSIDE), id=20), replace(track((-45, 195, 30), 0.2), id=21)
    assert told((4, *flock, *others))[:3] == ["alarm new", "caution new", "caution new"]
    unranged = {"position": np.full(3, np.nan), "sightings": (Sighting("tower", 1),)}
    assert len(story((4, *(replace(bird, **unranged) for bird in flock)))) == 2


@given(
    st.lists(
        st.tuples(st.floats(0.1, 3), st.sampled_from([INSIDE, OUTSIDE, None]), st.floats(0, 1))
    )
)
def test_every_alert_has_one_beginning_and_one_end(scenes):
    alerts = story(
        *((time, track(place, drone)) if place else (time,) for time, place, drone in scenes)
    )
    for identity in {alert.id for alert in alerts}:
        events = [alert.event for alert in alerts if alert.id == identity]
        assert events == ["new", *["update"] * (len(events) - 2), "end"]
