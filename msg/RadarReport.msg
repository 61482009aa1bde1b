# One scan. Send empty scans too: a radar that sends nothing counts as failed.

std_msgs/Header header   # stamp: when it was measured; the topic says which radar
RadarPlot[] plots
