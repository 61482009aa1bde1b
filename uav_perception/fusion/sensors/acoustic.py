"""Sound as evidence of a drone or a helicopter."""

from uav_perception.datatypes import AcousticReport
from uav_perception.fusion.observation import Scan
from uav_perception.fusion.sensors.listener import ListenerSensor


class AcousticSensor(ListenerSensor):
    evidence = "sound"

    def observe(self, report: AcousticReport, time: float) -> Scan:
        self.check_frame(report.frame)
        return self._scan(time, [(report.drone, report.helicopter, report.azimuth)])
