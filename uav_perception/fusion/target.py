"""What fusion knows about one target, apart from its 3D filter."""

from dataclasses import dataclass, field

import numpy as np

from uav_perception.datatypes import (
    DRONE,
    NO_EVIDENCE,
    SECOND,
    Floats,
    FusedTrack,
    Sighting,
    TrackState,
)
from uav_perception.fusion.observation import AZIMUTH, ELEVATION, RANGE, Observation, Scan, Sensor

_HITS_TO_CONFIRM = 3.5
_STRANGERS_FOR = 5 * SECOND


@dataclass(frozen=True)
class Contact:
    """A sensor's latest observation of a target."""

    time: int
    sensor: Sensor
    observation: Observation

    def missed(self, now: int, scans: float, least: float) -> bool:
        """Whether that many scans, and at least `least` seconds, have passed since."""
        return now - self.time > max(scans * self.sensor.period, least) * SECOND


@dataclass(eq=False)
class Target:
    """A camera's name for a target outlasts the contact, so it holds while only radar follows."""

    id: int
    hits: float = 0
    former_id: int | None = None
    contacts: dict[str, Contact] = field(default_factory=dict)
    names: dict[str, Floats] = field(default_factory=dict)
    apart: dict[tuple[str, int | None], int] = field(default_factory=dict)

    @property
    def confirmed(self) -> bool:
        return self.hits >= _HITS_TO_CONFIRM

    @property
    def ranged(self) -> bool:
        return any(np.isfinite(c.observation.values[RANGE]) for c in self.contacts.values())

    def followed_as(self, sensor: Sensor) -> int | None:
        contact = self.contacts.get(sensor.name)
        return contact.observation.track_id if contact else None

    def note(self, scan: Scan, observation: Observation) -> None:
        self.contacts[scan.sensor.name] = Contact(scan.time, scan.sensor, observation)
        self.hits += 1.5 if observation.track_id is None else _HITS_TO_CONFIRM
        if observation.track_id is not None:
            self.names[scan.sensor.name] = observation.classes

    def absorb(self, other: "Target") -> None:
        """Become one target with `other`, under a drone's identity, or else the older one."""
        drone = other.classes()[DRONE] > max(self.classes()[DRONE], 0.5)
        if other.confirmed and (drone or other.id < self.id or not self.confirmed):
            self.id, self.former_id = other.id, self.id
        self.hits += other.hits
        self.contacts = other.contacts | self.contacts
        self.names = other.names | self.names

    def strangers(self, scan: Scan, far: list[bool]) -> list[bool]:
        """Which sightings were clearly elsewhere a moment ago, and so only cross this target."""
        keys = [(scan.sensor.name, observation.track_id) for observation in scan.observations]
        self.apart = {
            key: time for key, time in self.apart.items() if scan.time - time < _STRANGERS_FOR
        }
        self.apart |= {key: scan.time for key, is_far in zip(keys, far, strict=True) if is_far}
        return [key in self.apart for key in keys]

    def release(self, sensor: Sensor) -> int | None:
        """Part with a sighting that was another target's; return the identity it had brought."""
        del self.contacts[sensor.name], self.names[sensor.name]
        if self.former_id is None:
            return None
        brought, self.id, self.former_id = self.id, self.former_id, None
        return brought

    def doubt(self, sensor: Sensor) -> None:
        """Each scan counts against an unconfirmed target, and a hit more than makes up for it."""
        if not self.confirmed and sensor.name in self.contacts:
            self.hits -= 0.5

    def expire(self, now: int) -> None:
        scans, least = (4.5, 3.0) if self.confirmed else (2.5, 0.3)
        self.contacts = {
            name: contact
            for name, contact in self.contacts.items()
            if not contact.missed(now, scans, least)
        }

    def classes(self, *, without: str = "") -> Floats:
        """Sensors count as independent; each gives only its latest word."""
        words = {name: c.observation.classes for name, c in self.contacts.items()} | self.names
        words.pop(without, None)
        product = np.prod([NO_EVIDENCE, *(word + 1e-4 for word in words.values())], axis=0)
        return np.asarray(product / product.sum())

    def best_contact(self) -> Contact:
        """The one that says most about where the target is."""
        return max(self.contacts.values(), key=lambda c: np.isfinite(c.observation.values).sum())

    def report(self, now: int, mean: Floats, covariance: Floats) -> FusedTrack:
        fresh = any(
            contact.observation.fresh and not contact.missed(now, 2.5, 0.5)
            for contact in self.contacts.values()
        )
        best = self.best_contact()
        sightings = [
            Sighting(name, contact.observation.track_id)
            for name, contact in sorted(self.contacts.items())
            if contact.observation.track_id is not None
        ]
        return FusedTrack(
            id=self.id,
            state=TrackState.CONFIRMED if fresh else TrackState.COASTING,
            position=mean[:3],
            velocity=mean[3:6],
            covariance=covariance[:6, :6],
            origin=best.sensor.origin,
            azimuth=float((best.observation.values[AZIMUTH] + np.pi) % (2 * np.pi) - np.pi),
            elevation=float(best.observation.values[ELEVATION]),
            reach=best.sensor.reach,
            class_probabilities=self.classes(),
            sensors=tuple(sorted(self.contacts)),
            sightings=tuple(sightings),
        )
