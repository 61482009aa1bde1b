# One radio source.

float64 drone     # 0 to 1: probability that it is a drone's own transmitter, and not its controller
float64 azimuth   # rad, anticlockwise from the receiver's heading; set NaN if not measured
