import hashlib
import hmac

import pytest
from receivers import Certificates, WebServer, alarm, free_port, status, until

from uav_perception.outputs.links import dispatcher as dispatching
from uav_perception.outputs.record.journal import Journal


def ids(server):
    return [own["id"] for own in server.posted()]


def test_failures_are_tried_again_in_order_and_no_redirect_or_proxy_is_followed(
    dispatch, monkeypatch
):
    with WebServer([500, 307, 200, 429]) as server, WebServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        dispatcher = dispatch(webhook=f"{server.url}/hook?a=b")
        for identity in (1, 2, 3):
            dispatcher.add(alarm(identity))
        until(lambda: 3 in ids(server))
        assert ids(server) == [1, 1, 1, 2, 2, 3]
        assert {path for path, *_ in server.requests} == {"/hook?a=b"}
        assert len({headers["Idempotency-Key"] for _, headers, _ in server.requests}) == 3
        assert not proxy.requests


def test_one_refused_event_does_not_hold_up_the_rest(dispatch):
    with WebServer([422]) as server:
        dispatcher = dispatch(webhook=server.url)
        dispatcher.add(alarm(1))
        assert "HTTP 422" in until(lambda: dispatcher.couriers[0].problems)[0]
        dispatcher.add(alarm(2))
        assert until(lambda: ids(server)[1:]) == [2]
        assert dispatcher.couriers[0].refused == 1


def test_it_is_signed_and_its_secrets_are_never_shown(dispatch, tmp_path, monkeypatch, caplog):
    ours, port = Certificates(tmp_path / "ours"), free_port()
    monkeypatch.setenv("HOOK", f"https://127.0.0.1:{port}/sesame?key=sesame")
    monkeypatch.setenv("TOKEN", "sesame1")
    (tmp_path / "secret").write_text("sesame2\n")
    secrets = {"url_env": "HOOK", "token_env": "TOKEN", "secret_file": str(tmp_path / "secret")}
    dispatcher = dispatch(webhook={"ca": ours.ca, **secrets})
    dispatcher.add(alarm())
    problems = until(lambda: dispatcher.couriers[0].problems)
    with WebServer([401], ours.context(), port) as server:
        until(lambda: dispatcher.couriers[0].sent)
    _, headers, body = server.requests[-1]
    signed = hmac.new(b"sesame2", headers["X-Uav-Timestamp"].encode() + b"." + body, hashlib.sha256)
    assert headers["X-Uav-Signature"] == f"sha256={signed.hexdigest()}"
    assert headers["Authorization"] == "Bearer sesame1"
    assert "401" in caplog.text
    assert "sesame" not in f"{problems} {caplog.text}"
    assert not any(b"sesame" in own.read_bytes() for own in tmp_path.glob("record/*/*.sqlite3*"))


def test_an_unknown_authority_gets_nothing(dispatch, tmp_path):
    with WebServer(context=Certificates(tmp_path / "theirs").context()) as server:
        dispatcher = dispatch(webhook=server.url)
        dispatcher.add(alarm())
        assert "not trusted" in until(lambda: dispatcher.couriers[0].problems)[0]
        assert not server.requests


def test_an_alert_is_on_record_before_it_is_sent(dispatch, tmp_path):
    with WebServer() as server:
        dispatch(webhook=server.url).add(alarm(5))
        until(server.posted)
        assert [own.id for own in Journal(tmp_path / "record/live", None).pending()] == [5]


def test_a_record_that_cannot_be_written_stops_no_alert(dispatch, tmp_path):
    (tmp_path / "record").write_text("a file, where a folder should be")
    with WebServer() as server:
        dispatcher = dispatch(webhook=server.url)
        dispatcher.add(alarm())
        until(server.posted)
        assert "cannot be written" in dispatcher.couriers[0].problems[0]


def test_it_tells_when_fusion_dies(dispatch, monkeypatch):
    monkeypatch.setattr(dispatching, "_SILENT_AFTER", 0.5)
    with WebServer() as server:
        dispatcher = dispatch(webhook=server.url)
        dispatcher.add(alarm())
        until(lambda: dispatcher.add(status("alarm")) or server.posted("status"))
        until(lambda: server.posted("status")[-1]["state"] == "offline")
        assert [own["event"] for own in server.posted()] == ["new"]


@pytest.mark.parametrize(("sensor", "sent"), [("test", [1, 2]), ("tower", [2])])
def test_a_live_site_passes_on_its_test_button_and_no_other_exercise(dispatch, sensor, sent):
    with WebServer() as server:
        dispatcher = dispatch(webhook=server.url)
        dispatcher.add(alarm(1, mode="exercise", sensors=(sensor,)))
        dispatcher.add(alarm(2))
        until(lambda: 2 in ids(server))
        assert ids(server) == sent
