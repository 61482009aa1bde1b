"""Alerts and a retained status, to an MQTT 5 broker."""

import hashlib
import socket
import time
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from uav_perception.datatypes import Mode
from uav_perception.outputs.links.link import (
    TIMEOUT,
    Event,
    Link,
    LinkError,
    Situation,
    status_body,
)
from uav_perception.sitefile.schema import Site

_KEEP_ALIVE = 5  # seconds; the broker publishes the will after one and a half of these
_STATUS_LASTS = 10  # seconds; a broker that crashes publishes no wills, and keeps what is retained


class MqttLink(Link):
    """It waits for each acknowledgement, and every connection starts afresh: the outbox is the
    only queue. Version 5 is needed because an older broker acknowledges what it has refused.
    """

    name = "mqtt"

    def __init__(self, site: Site, mode: Mode) -> None:
        assert site.links.mqtt
        self._settings = own = site.links.mqtt
        self.host, self._port = own.endpoint()
        self._tls, self._password, self._mode = own.tls(), own.secret("password"), mode
        # An exercise must not replace the live site's retained status.
        self._topic = own.topic + "/exercise" * (mode == "exercise")
        self._client: Client | None = None
        self._answers: list[ReasonCode] = []

    def send(self, event: Event) -> None:
        self._publish("alerts", event.body)

    def show(self, situation: Situation) -> None:
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        if situation.status:
            properties.MessageExpiryInterval = _STATUS_LASTS
        self._publish("status", status_body(situation), retain=True, properties=properties)

    def close(self) -> None:
        """Without a goodbye, so that the broker publishes the will."""
        if self._client and (connection := self._client.socket()):
            connection.close()
        self._client = None

    def _publish(self, name: str, body: str, **options: Any) -> None:
        client, topic = self._client or self._connect(), f"{self._topic}/{name}"
        self._ask(client, lambda: client.publish(topic, body, qos=1, **options), topic)

    def _connect(self) -> Client:
        # The same id each time, so that the broker drops a connection that we have given up.
        digest = hashlib.sha256(f"{socket.gethostname()} {self._topic}".encode()).hexdigest()
        client = Client(
            CallbackAPIVersion.VERSION2,
            f"uav{digest[:20]}",
            protocol=MQTTv5,
            reconnect_on_failure=False,
        )
        client.on_connect = client.on_publish = self._answer
        client.connect_timeout = TIMEOUT
        if self._tls:
            client.tls_set_context(self._tls)
        if self._settings.user:
            client.username_pw_set(self._settings.user, self._password or None)
        will = status_body(Situation(time.time_ns(), self._mode), timed=False)
        client.will_set(f"{self._topic}/status", will, qos=1, retain=True)
        self._client = client
        self._ask(client, lambda: client.connect(self.host, self._port, _KEEP_ALIVE), "us")
        return client

    def _answer(self, _client: Any, _user: Any, _which: Any, reason: ReasonCode, _: Any) -> None:
        self._answers.append(reason)

    def _ask(self, client: Client, request: Callable[[], object], what: str) -> None:
        self._answers.clear()
        request()
        deadline = time.monotonic() + TIMEOUT
        while not self._answers:
            if client.loop(0.2) and not self._answers:
                raise LinkError("the broker hung up: check it, the port and any `certificate`")
            if time.monotonic() > deadline:
                raise LinkError("the broker does not answer: check it and the network")
        if self._answers[0].is_failure:
            raise LinkError(
                f"the broker refuses {what} ({self._answers[0]}): check `user`, its password and "
                "rights, and that the broker speaks MQTT 5"
            )
