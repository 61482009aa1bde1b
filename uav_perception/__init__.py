"""Drone surveillance for small airports."""

from pkgutil import extend_path

# The generated `uav_perception.msg` is installed elsewhere; a source checkout must not hide it.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"
