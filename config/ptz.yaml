# The example site, with a second camera on a pan-tilt-zoom mount. `make demo` simulates it.
# airport.yaml explains the other keys, and docs/ptz.md the mount's.

version: 1
example: true
origin: {latitude: 56.6868, longitude: 12.8220, elevation: 25, geoid_height: 36}

rigs:
  - name: tower
    rgb: {topic: /tower/rgb/image_raw, fov: 20}
    ir: {topic: /tower/ir/image_raw, fov: 20}
    ir_to_rgb: [2, 0, 0, 0, 2, 0]
    position: [0, 0, 8]
    heading: 0
    tilt: 5.5
    aim_error: 0.2
    reach: 400

  - name: dome
    rgb: {topic: /dome/rgb/image_raw, fov: 30}   # at zoom 1
    position: [40, -5, 6]
    heading: 0                      # where it looks at pan 0
    aim_error: 0.2
    reach: 1500                     # zoomed in
    mount:
      topic: /dome/joint_states
      # Without a driver, the mount is sent nothing. A simulation never opens it.
      driver: {kind: visca, address: 127.0.0.1}
      # `uav-perception calibrate ptz` measures these four.
      delay: 0.15
      zooms: [1, 20]
      pan_speeds: [0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4, 1.9, 2.5, 3.3, 4.3, 5.5, 7, 9, 12, 15, 19, 24, 30, 38, 48, 60, 75, 100]
      tilt_speeds: [0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4, 1.9, 2.5, 3.3, 4.3, 5.5, 7, 9, 12, 16, 22, 30, 42, 60]
      limits: {pan: [-170, 170], tilt: [-10, 80], speed: 60, acceleration: 120}
      keep_out:
        - {headings: [150, 210], below: 15}   # houses to the south
      patrol:
        - {heading: -30, elevation: 8, dwell: 4}
        - {heading: 30, elevation: 8, dwell: 4}

radars:
  - {name: radar, topic: /radar/reports, position: [15, -10, 4], heading: 0, period: 0.25, range_error: 3}
microphones:
  - {name: array, topic: /array/reports, position: [-20, 40, 2], heading: 0, reach: 150}
rf:
  - {name: scanner, topic: /scanner/reports, position: [10, 20, 6], heading: 0, reach: 500}
adsb:
  - {name: transponders, topic: /transponders/reports}

zones:
  - name: runway
    polygon: [[-400, 60], [400, 60], [400, 180], [-400, 180]]
    ceiling: 120
