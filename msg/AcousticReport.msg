# What a microphone hears. Send quiet ones too: a microphone that sends nothing counts as failed.

std_msgs/Header header   # stamp: when it was heard; the topic says which microphone
float64 drone            # 0 to 1: probability of drone sound
float64 helicopter       # 0 to 1: probability of helicopter sound
float64 azimuth          # rad, anticlockwise from the array's heading; set NaN if not measured
