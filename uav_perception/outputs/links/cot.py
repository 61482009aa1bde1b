"""Cursor-on-Target to TAK, over UDP, TCP or TLS."""

import socket
import ssl
from contextlib import suppress

from uav_perception.datatypes import Mode
from uav_perception.errors import InputError
from uav_perception.outputs.links.cot_events import CotWriter
from uav_perception.outputs.links.link import TIMEOUT, Link, LinkError, Situation
from uav_perception.sitefile.schema import Site

_MOST_READS = 1000


class CotLink(Link):
    """TAK shows the present and acknowledges nothing, so it is sent again each second."""

    name = "cot"
    takes_events = False

    def __init__(self, site: Site, _mode: Mode) -> None:
        assert site.links.cot
        if site.origin is None:
            raise InputError("TAK needs latitude and longitude: give the site's `origin`")
        self._settings = own = site.links.cot
        self.host, self._port = own.endpoint()
        self._tls, self._writer = own.tls(), CotWriter(own, site.origin)
        self._socket: socket.socket | None = None

    def show(self, situation: Situation) -> None:
        self._socket = self._socket or self._connect()
        self._drain(self._socket)
        for event in self._writer.events(situation):
            self._socket.sendall(event)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self) -> socket.socket:
        if self._settings.address().scheme == "udp":
            *kind, _, address = socket.getaddrinfo(self.host, self._port, type=socket.SOCK_DGRAM)[0]
            self._socket = socket.socket(*kind)  # type: ignore[arg-type]
            self._socket.connect(address)
            return self._socket
        self._socket = plain = socket.create_connection((self.host, self._port), TIMEOUT)
        # Or else a cut cable would go unnoticed for a quarter of an hour.
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(1000 * TIMEOUT))
        name = self._settings.server_name or self.host
        return self._tls.wrap_socket(plain, server_hostname=name) if self._tls else plain

    def _drain(self, connection: socket.socket) -> None:
        """A server sends us everyone's events, and drops a client that does not read them."""
        connection.settimeout(0)
        with suppress(BlockingIOError, ssl.SSLWantReadError):
            for _ in range(_MOST_READS):
                if not connection.recv(2**16) and connection.type == socket.SOCK_STREAM:
                    raise LinkError("the server hung up: check it, the port and any `certificate`")
        connection.settimeout(TIMEOUT)
