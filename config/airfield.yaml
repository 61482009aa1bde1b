# A larger example: three rigs that overlap on an 800 m runway, and one of each other sensor.
# The fusion benchmarks run on it. config/airport.yaml explains the keys.

version: 1
example: true
origin: {latitude: 56.6868, longitude: 12.8220, elevation: 25, geoid_height: 36}

rigs:
  - {name: west, rgb: {topic: /west/image_raw, fov: 60}, position: [-520, -160, 8], heading: 62,
     tilt: 14, aim_error: 0.1, reach: 700}
  - {name: east, rgb: {topic: /east/image_raw, fov: 60}, position: [520, -160, 8], heading: 298,
     tilt: 14, aim_error: 0.1, reach: 700}
  - {name: tower, rgb: {topic: /tower/image_raw, fov: 90}, position: [0, -420, 15], heading: 0,
     tilt: 22, aim_error: 0.1, reach: 700}
radars:
  - {name: radar, topic: /radar/reports, position: [40, -400, 6], heading: 0, period: 0.5,
     reach: 2000}
microphones:
  - {name: array, topic: /array/reports, position: [0, -80, 2], heading: 0}
rf:
  - {name: scanner, topic: /scanner/reports, position: [-30, -400, 10], heading: 0}
adsb:
  - {name: transponders, topic: /transponders/reports}

zones:
  - {name: runway, polygon: [[-400, -60], [400, -60], [400, 60], [-400, 60]], ceiling: 150}
roads:
  - {name: crossing, polygon: [[295, -300], [295, 300], [305, 300], [305, -300]]}
