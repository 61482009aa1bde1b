"""A site's sensors, as fusion knows them."""

from uav_perception.fusion.observation import Sensor
from uav_perception.fusion.sensors.acoustic import AcousticSensor
from uav_perception.fusion.sensors.adsb import AdsbSensor
from uav_perception.fusion.sensors.camera import CameraSensor
from uav_perception.fusion.sensors.radar import RadarSensor
from uav_perception.fusion.sensors.rf import RfSensor
from uav_perception.sitefile.schema import Site


def sensors_of(site: Site) -> list[Sensor]:
    return [
        *map(CameraSensor, site.rigs),
        *map(RadarSensor, site.radars),
        *map(AcousticSensor, site.microphones),
        *map(RfSensor, site.rf),
        *(AdsbSensor(receiver, site.origin) for receiver in site.adsb if site.origin),
    ]
