"""A radar's `PointCloud2` as plots."""

from typing import Any

import numpy as np

from uav_perception.datatypes import Floats
from uav_perception.errors import BrokenMessageError
from uav_perception.fusion.geometry import spherical

_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))
_DOPPLER = ("doppler", "doppler_velocity", "range_rate", "radial_velocity", "velocity", "vr", "v_r")


def cloud_plots(cloud: Any) -> Floats:
    """Rows of range, azimuth, elevation and range rate. A cloud marks empty places with NaN."""
    if not cloud.width * cloud.height:
        return np.zeros((0, 4))
    fields = {field.name.lower(): field for field in cloud.fields}
    doppler = next((name for name in _DOPPLER if name in fields), None)

    def column(name: str) -> Floats:
        kind = (">" if cloud.is_bigendian else "<") + _TYPES[fields[name].datatype]
        steps = (cloud.row_step or cloud.width * cloud.point_step, cloud.point_step)
        shape = (cloud.height, cloud.width)
        return np.ndarray(shape, kind, cloud.data, fields[name].offset, steps).ravel().astype(float)

    try:
        if cloud.width * cloud.height * max(cloud.point_step, 1) > len(cloud.data):
            raise ValueError
        points = np.column_stack([column(name) for name in "xyz"])
        rates = column(doppler) if doppler else np.full(len(points), np.nan)
    except (KeyError, TypeError, ValueError):
        raise BrokenMessageError(
            "a point cloud is cut off, or lacks x, y and z: check the radar's driver"
        ) from None
    real = np.isfinite(points).all(axis=1) & points.any(axis=1)
    return np.column_stack([spherical(points[real])[:, [2, 0, 1]], rates[real]])
