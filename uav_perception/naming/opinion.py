"""One look at a target by the naming nets."""

from dataclasses import dataclass, replace

import numpy as np

from uav_perception.datatypes import LABELS, Band, Floats
from uav_perception.inference.backend import Backend
from uav_perception.naming.behaviour import behaviour
from uav_perception.naming.silhouette import describe
from uav_perception.naming.trace import LOG_RADIUS, recent

CLUTTER = len(LABELS)

# How far each net is believed, by the target's RMS radius in pixels. They are fitted to scenes
# that the nets had not seen, which is what keeps the probabilities honest on a dot.
_RADII = (1.0, 2.0, 4.0)
_SHAPE_WEIGHTS = (0.5, 1.3, 1.8)
_BEHAVIOUR_WEIGHTS = (0.65, 0.75, 0.6)
_BIAS = np.array([-0.5, 0, 0, 0])
_LEAST_SCORE = 0.01
_LEAST_DOUBT = 0.06


@dataclass(frozen=True)
class Opinion:
    """`logits` are for the four classes. `by_shape` has the chances of those and of clutter."""

    logits: Floats
    by_shape: Floats
    radius: float


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max())
    return np.asarray(odds / odds.sum())


def namer_input(silhouettes: Floats, trace: Floats, band: Band) -> Floats:
    return np.concatenate([describe(silhouettes).ravel(), behaviour(trace, band)])


def opinion(net: Backend, silhouettes: Floats, trace: Floats, band: Band) -> Opinion:
    """From the newest silhouettes and trace rows of one camera."""
    logits = net.run(namer_input(silhouettes, trace, band)[None])[0].astype(float)
    return weigh(logits, float(np.exp(recent(trace)[:, LOG_RADIUS].mean())))


def with_detector(look: Opinion | None, class_scores: Floats) -> Opinion:
    """A detector that names things leads. The namer's doubt can lower its word, not overturn it."""
    logits = np.log(class_scores + _LEAST_SCORE)
    if look is None:
        return Opinion(logits, np.append(softmax(logits), 0), _RADII[-1])
    return replace(look, logits=logits + np.log(softmax(look.logits) + _LEAST_DOUBT))


def weigh(logits: Floats, radius: float) -> Opinion:
    by_shape = np.interp(radius, _RADII, _SHAPE_WEIGHTS) * logits[:CLUTTER]
    by_behaviour = np.interp(radius, _RADII, _BEHAVIOUR_WEIGHTS) * logits[CLUTTER + 1 :]
    return Opinion(by_shape + by_behaviour + _BIAS, softmax(logits[: CLUTTER + 1]), radius)
