# The camera track behind a fused track.

string rig        # the rig's name in the site file
uint64 track_id   # Track.id on /uav/<rig>/tracks
