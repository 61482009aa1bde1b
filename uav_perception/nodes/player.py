"""Plays a bag in step with the nodes, so that nothing is dropped and results repeat."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rosgraph_msgs.msg import Clock

from uav_perception import msg
from uav_perception.clocks import moments
from uav_perception.datatypes import SECOND
from uav_perception.errors import InputError
from uav_perception.nodes.base import SiteNode, kept
from uav_perception.nodes.conversion import header
from uav_perception.nodes.feed_input import message_class
from uav_perception.nodes.plan import list_nodes
from uav_perception.nodes.topics import RECEIPTS
from uav_perception.recordings.bag_reader import Bag
from uav_perception.recordings.messages import serialise

_PATIENCE = 120.0


class PlayerNode(SiteNode):
    """Takes the steps of `Pipeline.run`, and after each waits until the nodes are idle.

    A receipt names the topics that its node wrote to, so the player knows which further receipts
    are owed, in whatever order they come.
    """

    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        plans = [plan for plan in list_nodes(self.options, self.site) if plan.executable != name]
        self._expected = {plan.name for plan in plans}
        timed = [
            plan for kind in ("detector", "fusion") for plan in plans if plan.executable == kind
        ]
        self._steps = [
            self.create_publisher(msg.ReplayStep, f"{p.name}/step", kept(10)) for p in timed
        ]
        self._time = self.create_publisher(Clock, "/clock", 10)
        self._readers: dict[str, list[str]] = {}
        self._owed: Counter[tuple[str, str]] = Counter()
        self.create_subscription(msg.ReplayReceipt, RECEIPTS, self._note, kept(1000))

    def run(self) -> None:
        with Bag(Path(self.options.bag)) as bag:
            feeds = bag.feeds(self.site)
            outlets = {
                t: self.create_publisher(message_class(bag.types[t]), t, kept(2)) for t in feeds
            }
            self._wait(lambda: self._expected <= set(self._readers))
            began, first, now = time.monotonic(), None, None
            for recorded, topic, message in bag.messages(feeds):
                first = recorded if first is None else first
                for moment in moments(now, recorded):
                    due = (moment - first) / SECOND / self.options.rate if self.options.rate else 0
                    if self.stop.wait(max(began + due - time.monotonic(), 0)):
                        return
                    self._step(moment, last=False)
                now, sent = recorded, time.monotonic()
                self._send(outlets[topic], serialise(message))
                self.meter.count(sent)
            if now is not None:
                self._step(now, last=True)

    def _step(self, now: int, *, last: bool) -> None:
        self.bag_time = now
        self._time.publish(Clock(clock=header(now).stamp))
        for outlet in self._steps:
            self._send(outlet, msg.ReplayStep(header=header(now), last=last))

    def _send(self, outlet: Any, message: object) -> None:
        self._owe(outlet.topic_name)
        outlet.publish(message)
        self._wait(lambda: not any(self._owed.values()))

    def _owe(self, topic: str) -> None:
        self._owed.update(
            (node, topic) for node, topics in self._readers.items() if topic in topics
        )

    def _note(self, receipt: Any) -> None:
        if not receipt.handled:
            self._readers[receipt.node] = receipt.topics
            return
        self._owed[receipt.node, receipt.handled] -= 1
        for topic in receipt.topics:
            self._owe(topic)

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not (done() or self.stop.is_set()):
            if time.monotonic() > deadline:
                late = {node for node, _ in +self._owed} | (self._expected - set(self._readers))
                raise InputError(
                    f"no answer from {', '.join(sorted(late))}: see its log, and replay in a "
                    "ROS_DOMAIN_ID that nothing else uses"
                )
            self.spinner.spin_once(0.1)
