# Where one mount should look, ten times a second. Angles are as seen from its rig.

std_msgs/Header header   # stamp: the time that it holds for; frame_id: map
string rig               # the rig's name in the site file
uint64 track_id          # FusedTrack.id; 0 if the mount has no target
uint64 lead              # that target's Track.id on /uav/<rig>/tracks; 0 if the rig does not see it
float64[2] angles        # rad: azimuth (anticlockwise from east) and elevation; NaN if unknown
float64[2] rates         # rad/s of both
float64[2] doubts        # rad: one standard deviation of both
float64 range            # m; NaN if unknown
