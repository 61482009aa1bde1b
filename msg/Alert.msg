# One event in the life of an alert.

string ALARM="alarm"         # a drone in a zone
string CAUTION="caution"     # something that stays in a zone and may be a drone
string COVERAGE="coverage"   # a silent sensor

std_msgs/Header header      # stamp: when the event happened; frame_id: map
uint64 id                   # the same for all events of one alert; unique across restarts
string event                # "new", "update" (its level, zones or track changed) or "end"
string level
uint64 track_id             # FusedTrack.id; 0 for coverage
string label                # "drone", "bird", "airplane", "helicopter" or "unknown"
float64 drone_probability   # 0 to 1
string[] zones              # the zones it has been in during this alert
string[] sensors            # the sensors that have it or, for coverage, the silent one
Sighting[] sightings
string reason               # for an end: "left", "lost", "dismissed" or "restored"; "silent" for new coverage
string mode                 # "live", "exercise" or "unconfigured"
