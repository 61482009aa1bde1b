"""A drone's radio link as evidence."""

from uav_perception.datatypes import RfReport
from uav_perception.fusion.observation import Scan
from uav_perception.fusion.sensors.listener import ListenerSensor


class RfSensor(ListenerSensor):
    evidence = "rf"

    def observe(self, report: RfReport, time: float) -> Scan:
        self.check_frame(report.frame)
        return self._scan(time, [(signal.drone, 0, signal.azimuth) for signal in report.signals])
