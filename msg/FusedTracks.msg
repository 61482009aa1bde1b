# The site's air picture, ten times a second.

std_msgs/Header header   # stamp: the time that the tracks hold for; frame_id: map
FusedTrack[] tracks
