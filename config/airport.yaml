# A site: its sensors and the zones they guard. Copy this file, edit it, and start with
#   ros2 launch uav_perception airport.launch.py site:=/path/to/my_site.yaml
#
# Positions are [east, north, up] in metres from a point on the ground that you choose.
# Headings are compass degrees from true north. Errors are one standard deviation.
# A key that is commented out shows its default.

version: 1

# Delete this line once the file describes your site. Until then a live start shows UNCONFIGURED.
example: true

# A rig is an RGB camera, a thermal camera, or both, looking the same way.
rigs:
  - name: tower
    rgb:
      topic: /tower/rgb/image_raw   # Image or CompressedImage; <topic>/compressed is tried too
      fov: 20                       # degrees across the picture
      # masks: []                   # [left, top, width, height] in pixels: ignore what is in there
    ir:
      topic: /tower/ir/image_raw
      fov: 20
    # Where a thermal pixel (x, y) lies in the RGB picture: (a*x + b*y + c, d*x + e*y + f).
    # Leave it out and it is learnt from targets that both cameras see.
    ir_to_rgb: [2, 0, 0, 0, 2, 0]
    # On a pan-tilt mount, name its JointState topic and joints. Pan is to the left and tilt
    # upward, in radians from the heading and tilt below; zoom, if any, is a magnification.
    # mount: {topic: /tower/joint_states, pan: pan, tilt: tilt, zoom: zoom}
    # Leave out position and heading, and the whole picture is one zone.
    position: [0, 0, 8]
    heading: 0
    tilt: 5.5                       # degrees above the horizon; default 0
    aim_error: 0.2                  # degrees that heading and tilt may be off; default 0.5
    reach: 400                      # metres at which it could still see a drone; default 1000

# Radars publish uav_perception/RadarReport.
radars:
  - name: radar
    topic: /radar/reports
    position: [15, -10, 4]
    heading: 0
    period: 0.25                    # seconds between scans; default 1
    range_error: 3                  # metres; default 5
    # azimuth_error: 1              # degrees
    # elevation_error: 2            # degrees
    # range_rate_error: 1           # metres a second

# Microphones and arrays publish uav_perception/AcousticReport.
microphones:
  - name: array
    topic: /array/reports
    position: [-20, 40, 2]
    heading: 0
    # period: 0.5                   # seconds between reports
    # azimuth_error: 6              # degrees
    reach: 150                      # metres at which it hears a drone; default 200

# Alerts are raised inside zones. With no zones, they are raised everywhere.
zones:
  - name: runway
    polygon: [[-400, 60], [400, 60], [400, 180], [-400, 180]]   # [east, north] corners, in order
    # floor: 0                      # metres above the origin
    ceiling: 120                    # default 500

# alerts:
#   alarm_probability: 0.8          # an alarm, once "drone" is at least this likely
#   caution_probability: 0.15       # a caution, while "drone" is at least this likely...
#   caution_after: 2                # ...for this many seconds in a zone

# inference:
#   backend: auto                   # or cuda, tensorrt, openvino, onnxruntime
#   model: my_model/model.onnx      # from `train` or Ultralytics; default: the shipped one
#   classes: {kite: bird}           # what an Ultralytics model's class names mean, if not plain
#   threads: 1                      # for the CPU; default: half the cores, at most 8
