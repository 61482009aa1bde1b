"""One second of sound as numbers that do not depend on how loud it is."""

from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from uav_perception.datatypes import SOUND_RATE, Floats

Spectra = NDArray[np.complexfloating[Any, Any]]

FRAME = 1024
FREQUENCIES = np.fft.rfftfreq(FRAME, 1 / SOUND_RATE)
_HOP = 256
_TAPER = np.hanning(FRAME).astype(np.float32)
_BANDS = 24
# Bands widen with pitch. They stop short of 8 kHz, where each resampler cuts in its own way.
_EDGES = np.searchsorted(FREQUENCIES, np.geomspace(40 + 500, 7000 + 500, _BANDS + 1) - 500)
_FLOOR = 1e-6  # of the mean power; what lies beneath is the recorder's own noise
_PITCH_EDGES = (16, 24, 36, 54, 80, 120, 180, 270, 400)  # periods in samples
_BEAT_BANDS = ((60, 460), (460, 1260), (1260, 2860), (2860, 6060))  # Hz
_BEAT_EDGES = (2, 5, 9, 15, 24, 38, 60, 100, 150)  # Hz
_LINE_EDGES = (25, 50, 90, 160, 280, 500, 900, 1600, 3000)  # Hz
_SPACING_EDGES = (8, 14, 24, 40, 66, 110)  # of 1/1024 s between a slow rotor's pulses


def spectra_of(window: Floats) -> Spectra:
    """(channel, frame, frequency), from (channel, sample)."""
    return np.fft.rfft(sliding_window_view(window, FRAME, axis=1)[:, ::_HOP] * _TAPER)


def describe(sound: Floats) -> Floats:
    """Of one channel. A multirotor is a wavering chord; a helicopter, a steady slow beat."""
    whole = np.fft.rfft(sound)
    parts = (*_by_frames(sound), _beats(whole), *_lines(whole))
    return np.concatenate(parts).astype(np.float32)


def _by_frames(sound: Floats) -> tuple[Floats, ...]:
    """Each band's level, unsteadiness and tonality, and how harmonic the sound is at each pitch."""
    power = np.abs(spectra_of(sound[None])[0, :, : _EDGES[-1]]) ** 2
    power = power / (power[:, _EDGES[0] :].mean() + 1e-30) + _FLOOR
    widths, bands = np.diff(_EDGES), np.add.reduceat(power, _EDGES[:-1], axis=1)
    bands = np.log(bands / widths)
    level = bands.mean(axis=0)
    # Over a fifth of a second a rotor's pitch holds, and noise averages out.
    fine = _fine(power[:54].reshape(6, 9, -1).mean(axis=1), 17)
    tonality = np.sqrt(np.add.reduceat((fine**2).mean(axis=0), _EDGES[:-1]) / widths)
    harmonics = [
        np.maximum.reduceat(np.fft.irfft(fine[:, :top], FRAME)[:, :500], _PITCH_EDGES, axis=1).mean(
            axis=0
        )
        for top in (130, None)
    ]
    return (
        (level - level.mean()) / 3,
        np.log(bands.std(axis=0) + 0.05) + 0.7,
        2 * np.log(tonality + 0.05) + 1.5,
        1.5 * np.log(np.abs(np.concatenate(harmonics)) + 0.005) + 5,
    )


def _beats(whole: Spectra) -> Floats:
    """How strongly each band's loudness pulses, and at what rates."""
    depths = []
    for low, high in _BEAT_BANDS:
        envelope = np.abs(np.fft.ifft(whole[low:high])) + 1e-12
        beats = np.abs(np.fft.rfft(envelope / envelope.mean()))[:200] / len(envelope) ** 0.5
        depths.append(np.log(np.maximum.reduceat(beats, _BEAT_EDGES) + 0.3))
    return np.concatenate(depths)


def _lines(whole: Spectra) -> tuple[Floats, Floats]:
    """How far tones that hold to a hertz stand out, and how evenly the low ones are spaced."""
    power = np.abs(np.convolve(whole[:4000], (-0.25, 0.5, -0.25), "same")) ** 2
    power = power / (power.mean() + 1e-30) + _FLOOR
    fine = np.log(power / _smoothed(power, 41).clip(_FLOOR))
    comb = np.fft.irfft(_fine(power[:513], 41))
    return np.maximum.reduceat(fine, _LINE_EDGES) * 2 - 3.5, 5 * np.maximum.reduceat(
        comb[:180], _SPACING_EDGES
    ) - 0.5


def _fine(power: Floats, width: int) -> Floats:
    logs = np.log(power)
    return np.asarray(logs - _smoothed(logs, width))


def _smoothed(values: Floats, width: int) -> Floats:
    return np.asarray(cv2.blur(np.atleast_2d(values), (width, 1)), float).reshape(values.shape)
