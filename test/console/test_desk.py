import asyncio
import json
import math
import time
import tracemalloc
from dataclasses import replace

import aiohttp
import numpy as np
import pytest
from console.kit import BIG, SITE, alert, preview, track, until
from hypothesis import given
from hypothesis import strategies as st

from uav_perception.console import wire
from uav_perception.console.orders import Order
from uav_perception.console.vitals import Vitals
from uav_perception.datatypes import SECOND, Command, FusedTracks, Sighting, SiteStatus, TrackState
from uav_perception.outputs.record.entries import add_pictures
from uav_perception.outputs.record.history import History
from uav_perception.sitefile.loading import parse_site


def newest(console, kind, after=lambda: None):
    """What a viewer would be sent."""

    async def look():
        viewer = console.desk.hub.join()
        after()
        updates = json.loads(await console.desk.hub.next_for(viewer))
        console.desk.hub.leave(viewer)
        return dict(updates).get(kind)

    return asyncio.run(look())


def sounding(console):
    return {int(own["id"]): own["sounding"] for own in newest(console, "alerts")}


def acknowledge(console, identity):
    console.desk.give(Order(action="acknowledge", target=identity), "me")


def test_an_alarm_sounds_until_acknowledged_through_its_end_and_restarts(start):
    first, events = start(), [alert(1), alert(2), alert(3, level="caution"), alert(4)]
    events += [alert(1, "end", reason="lost"), alert(4, "end", reason="left")]
    for event in events:
        first.desk.take_alert(event)
    acknowledge(first, 2)
    acknowledge(first, 4)
    assert sounding(first) == {1: True, 2: False, 3: False}
    first.close()
    second = start()
    assert sounding(second) == {1: True, 2: False, 3: False}
    for event in events:  # fusion sends a new subscriber its past events
        second.desk.take_alert(event)
        assert sounding(second) == {1: True, 2: False, 3: False}
    acknowledge(second, 1)
    assert sounding(second) == {2: False, 3: False}


def test_an_acknowledged_alarm_that_is_then_lost_stays_in_silence(console):
    console.desk.take_alert(alert(1))
    acknowledge(console, 1)
    console.desk.take_alert(alert(1, "end", reason="lost"))
    assert sounding(console) == {1: False}
    acknowledge(console, 1)
    assert sounding(console) == {}


def test_a_caution_that_becomes_an_alarm_sounds_and_goes_on_if_it_sinks_again(console):
    console.desk.take_alert(alert(1, level="caution"))
    acknowledge(console, 1)
    for level in ("alarm", "caution"):
        console.desk.take_alert(alert(1, "update", level))
        assert sounding(console) == {1: True}


def test_not_a_drone_silences_that_alarm_alone(console):
    for event in (alert(1), alert(2, track_id=9), alert(1, "end", reason="overruled")):
        console.desk.take_alert(event)
    assert sounding(console) == {2: True}


def test_a_lost_alarm_says_where_it_was_last_seen_and_not_where_it_began(start):
    console, pictures = start(), []
    console.desk.take_alert(alert(1))
    for north, state in ((70, TrackState.CONFIRMED), (60, TrackState.COASTING)):
        pictures.append(FusedTracks(time.time_ns(), (track(position=(5, north, 9), state=state),)))
        console.desk.take_tracks(pictures[-1])
    console.desk.take_alert(alert(1, "end", reason="lost"))
    console.desk.journal.attempt(lambda db: add_pictures(db, pictures))
    for own in (console, start()):
        assert newest(own, "alerts")[0]["position"] == [5, 70, 9]


def test_an_alert_is_on_disk_before_it_is_posted(console, monkeypatch):
    history, stored = History(console.desk.journal.folder), []

    def post(kind, *_):
        if kind == "alerts":
            stored.extend(own.id for own in history.search())

    monkeypatch.setattr(console.desk.hub, "post", post)
    console.desk.take_alert(alert(1))
    assert stored == [1]


def test_a_record_that_cannot_be_written_is_shown_and_stops_no_alarm(start, tmp_path):
    (tmp_path / "file").touch()
    console = start(folder=tmp_path / "file" / "record")
    console.desk.take_alert(alert(1))
    assert sounding(console) == {1: True}
    assert "cannot be written" in console.desk.health()["record"]
    acknowledge(console, 1)
    assert sounding(console) == {1: False}


def test_commands_are_recorded_once_whoever_gives_them(console):
    console.desk.take_alert(alert(1))
    console.desk.take_command(Command(time.time_ns(), "acknowledge", "a script", 1))
    assert sounding(console) == {1: False}
    console.step()
    console.desk.give(Order(action="overrule", target=BIG), "me")
    console.desk.take_command(console.sent[0])
    actions = History(console.desk.journal.folder).incident(1).actions
    assert [(own.action, own.who) for own in actions] == [
        ("acknowledge", "a script"),
        ("overrule", "me"),
    ]


def test_time_to_entry_and_place_follow_the_track(console):
    console.desk.take_alert(alert(time_to_entry=14.0))
    console.tracks = (track(position=(0, 230, 30), velocity=(0, -10, 0)),)
    [shown] = newest(console, "tracks", console.step)["tracks"]
    assert shown["id"] == str(BIG)
    assert shown["approach"]["entry"] == pytest.approx(5, abs=0.21)
    assert shown["approach"]["latitude_longitude"] == pytest.approx([56.00207, 12], abs=1e-5)


def test_the_closeup_is_from_the_rig_that_sees_the_target_largest(console):
    console.desk.take_alert(alert())
    console.desk.take_tracks(
        FusedTracks(0, (track(sightings=(Sighting("tower", 7), Sighting("dome", 7))),))
    )
    wide, zoomed = preview("tower"), preview("dome")
    zoomed = replace(zoomed, tracks=(replace(zoomed.tracks[0], box=np.array([80.0, 84, 40, 32])),))
    for own in (wide, zoomed, wide):
        console.desk.take_preview(own)
    shown = newest(console, "closeups")
    assert shown["rig"] == "dome"
    assert shown["pictures"][0]["focus"] == pytest.approx([0.1875, 0.25, 0.625, 0.5], abs=1e-3)


def test_a_viewer_that_stalls_delays_nobody_and_costs_no_memory(console):
    picture = preview()

    async def watch():
        async with aiohttp.ClientSession() as web:
            slow, quick = [await web.ws_connect(console.url + "api/live") for _ in range(2)]
            await slow.receive()
            await slow.send_str("tower")
            await asyncio.to_thread(until, lambda: console.desk.hub.wanted("preview", "tower"))
            tracemalloc.start()
            for _ in range(2000):
                console.desk.take_preview(picture)
            held = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            console.desk.take_alert(alert())
            while not (updates := dict(await quick.receive_json(timeout=30))).get("alerts"):
                assert "preview" not in updates
                await quick.send_str("")
            await slow.receive()
            await slow.send_str("tower")
            return held, [kind for kind, _ in await slow.receive_json(timeout=30)]

    held, caught_up = asyncio.run(watch())
    assert held < 1e6 < 2000 * len(picture.pictures[0].data)
    assert (caught_up.count("alerts"), caught_up.count("preview") <= 1) == (1, True)


def test_what_has_stopped_is_named():
    now, site = 0.0, parse_site("rigs: [{name: tower, rgb: {topic: /a}, ir: {topic: /b}}]", "")
    vitals = Vitals(site, lambda: now)
    assert (vitals.report()["fusion"], len(vitals.report()["faults"])) == ("awaited", 2)
    vitals.note_status(SiteStatus(0, "clear", "live", 0, 0, ()))
    vitals.note_tracks()
    vitals.note_preview(preview(bands=("rgb", "ir")))
    now = 1.4
    assert (vitals.report()["fusion"], vitals.report()["faults"]) == ("working", {})
    own = preview()
    vitals.note_preview(replace(own, view=replace(own.view, faults=("fogged",))))
    now = 1.6
    assert vitals.report()["fusion"] == "stopped"
    assert vitals.report()["faults"] == {"tower/rgb": "fogged", "tower/ir": "no picture"}


def test_the_ellipse_holds_95_percent():
    spread = np.array([[30.0, 20], [20, 20]])
    covariance = np.eye(6)
    covariance[:2, :2] = spread
    long, short, turn = wire.track_json(track(covariance=covariance))["ellipse"]
    points = np.random.default_rng(0).multivariate_normal((0, 0), spread, 20_000) @ (1, 1j)
    points *= np.exp(-1j * turn)
    inside = np.hypot(points.real / long, points.imag / short) < 1
    assert inside.mean() == pytest.approx(0.95, abs=0.005)


@given(
    st.lists(st.floats(-1e12, 1e12) | st.sampled_from([math.nan, math.inf]), min_size=8, max_size=8)
)
def test_any_track_makes_valid_json(values):
    covariance = np.full((6, 6), values[6])
    own = track(BIG, values[:3], values[3:6], covariance=covariance, azimuth=values[7])
    assert json.loads(json.dumps(wire.track_json(own), allow_nan=False))["id"] == str(BIG)


@pytest.mark.parametrize(
    ("where", "heading", "elevation"),
    [
        ({"place": (200, 100)}, 45, math.nan),
        ({"click": {"rig": "dome", "pixel": (320, 128), "pose": (0, 0, 1)}}, 20, 0),
        ({"click": {"rig": "dome", "pixel": (160, 128), "pose": (0.5, 0.2, 4)}}, -28.65, 11.46),
        ({"click": {"rig": "dome", "pixel": (0, 128), "pose": (0, 0, 2)}}, -10.31, 0),
        ({"click": {"rig": "tower", "pixel": (160, 128)}}, -11.31, 0),
    ],
)
def test_a_click_becomes_a_direction(where, heading, elevation):
    if "click" in where:
        where = {"click": where["click"] | {"size": (320, 256)}}
    command = Order(action="point", rig="dome", **where).command(parse_site(SITE, ""), 0, "")
    angles = 90 - math.degrees(command.azimuth), math.degrees(command.elevation)
    assert angles == pytest.approx((heading, elevation), abs=0.01, nan_ok=True)


def test_search_by_day_page_and_bad_input(console):
    for identity in range(1, 53):
        console.desk.take_alert(alert(identity, stamp=(86_400 + identity) * SECOND))

    def search(query):
        answer = json.loads(console.ask(f"/api/incidents?{query}").data)
        return len(answer["found"]), answer["more"]

    assert search("since=1970-01-02&until=1970-01-02") == (50, True)
    assert search("text=RUNWAY&level=alarm&offset=50") == (2, False)
    assert search("until=1970-01-01") == search("text=%27%22%25") == (0, False)
    for path in ("?level=x", "?offset=-1", "?since=x", "/99", f"/{'9' * 19}", "/1/export.exe"):
        assert console.ask(f"/api/incidents{path}").status == 400, path
    for name in ("none.png", "..%2F..%2Frecord.sqlite3", "a%2F..%2Fb.png"):
        assert console.ask(f"/api/incidents/1/files/{name}").status == 404
