# Every aircraft that a receiver has a position for. Send empty ones too.

std_msgs/Header header   # stamp: when the list was made; the topic says which receiver
Aircraft[] aircraft
