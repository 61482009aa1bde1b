# One return, in the radar's own level frame: x along its heading, y left, z up.

float64 range        # m, slant
float64 azimuth      # rad, anticlockwise from x
float64 elevation    # rad above the horizontal; set NaN if not measured
float64 range_rate   # m/s, positive when receding; set NaN if not measured
