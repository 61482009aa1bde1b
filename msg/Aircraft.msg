# What one transponder says. Set NaN for what it does not.

string address               # its ICAO address, or any other lasting name
float64 latitude             # degrees, WGS84
float64 longitude            # degrees, WGS84
float64 height_ellipsoid     # m above the WGS84 ellipsoid, by GNSS
float64 height_barometric    # m of pressure altitude, on the standard 1013.25 hPa
bool on_ground
float64[3] velocity          # m/s: east, north, up
float64 accuracy             # m that hold 95% of its horizontal positions
float64 age                  # s before the report's stamp at which it was there
string category              # the emitter category, such as "A1"; "A7" is a helicopter, "B6" a drone
