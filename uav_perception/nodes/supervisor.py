"""Starts and stops the planned nodes where `ros2 launch` is not installed."""

import json
import logging
import os
import signal
import subprocess
import sys
import time

from uav_perception.nodes.plan import NodePlan

RESPAWN_DELAY = 0.5
_LONGEST_DELAY = 15.0
_PATIENCE = 15.0
_log = logging.getLogger(__name__)


class Restarts:
    """A node that alerts can do without waits longer each time it fails soon after its start."""

    def __init__(self, plan: NodePlan, now: float) -> None:
        self._plan, self._started, self._delay = plan, now, 0.0
        self._due: float | None = None

    def due(self, status: int, now: float) -> bool:
        """Call it for as long as the node is down, and start the node once it says so."""
        if self._due is None:
            failing = not self._plan.vital and now - self._started < _LONGEST_DELAY
            self._delay = min(max(2 * self._delay * failing, RESPAWN_DELAY), _LONGEST_DELAY)
            self._due = now + self._delay
            _log.warning("%s stopped with status %d; restarting it", self._plan.name, status)
        if now < self._due:
            return False
        self._started, self._due = now, None
        return True


def supervise(plans: list[NodePlan]) -> int:
    """Run until a signal comes or a node ends the launch; return the exit status."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    processes = [_start(plan) for plan in plans]
    restarts = [Restarts(plan, time.monotonic()) for plan in plans]
    try:
        while not signals:
            for index, plan in enumerate(plans):
                status = processes[index].poll()
                if status is not None and not plan.respawn:
                    return status if status >= 0 else 128 - status
                if status is not None and restarts[index].due(status, time.monotonic()):
                    processes[index] = _start(plan)
            time.sleep(0.05)
        return 0
    finally:
        _stop(processes)


def _start(plan: NodePlan) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "uav_perception.nodes", plan.executable]
    command += ["--ros-args", "-r", f"__ns:={plan.namespace}"]
    for name, value in plan.parameters.items():
        command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return subprocess.Popen(command, env=os.environ | plan.environment)


def _stop(processes: "list[subprocess.Popen[bytes]]") -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(_PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
