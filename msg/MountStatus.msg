# What a driven mount is doing, five times a second.

std_msgs/Header header
string rig        # the rig's name in the site file
string task       # "idle", "patrol", "slew", "search", "hold", "manual" or "stopped"
uint64 track_id   # FusedTrack.id of its target, or 0
float64[3] pose   # pan (rad, left), tilt (rad, up) and zoom (times); NaN if unknown
string problem    # why it is stopped or held back; empty if all is well
