"""What a joint remembers of its drive: lags for its inertia, play operators for its backlash.

    lag₀ = the previous sample      lagₖ += (1 − exp(−Δt/τₖ)) · (lagₖ₋₁ − lagₖ)
    playₖ = clip(playₖ, lag₂ − wₖ, lag₂ + wₖ)

The drive comes scaled so that its trained range is −1 to 1.

>>> drive = np.array([[0.0], [0.0], [0.5]])
>>> features, _ = history(new_state(1, 1), np.zeros(3, int), np.array([0, 1, 1]), drive, 0.01)
>>> features[2, 0, :2]  # where it is, and how far behind the previous sample lies
array([ 0.5, -0.5])
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

LAG_SECONDS = np.array([0.0, 0.015, 0.03, 0.06, 0.12, 0.4])
PLAY_WIDTHS = np.array([0.002, 0.006, 0.015, 0.035, 0.08])
LAGS, PLAYS = len(LAG_SECONDS), len(PLAY_WIDTHS)
FEATURES = 1 + LAGS + PLAYS
_PLAY_SOURCE = 2


def new_state(robots: int, channels: int) -> Array:
    scalars = [(name, "f8") for name in ("last", "lowest", "highest")]
    return np.zeros((robots, channels), [*scalars, ("lag", "f8", LAGS), ("play", "f8", PLAYS)])


@njit(cache=True)
def history(
    state: Array, robots: Array, steps: Array, drive: Array, period: float
) -> tuple[Array, Array]:
    """Returns the features (rows, channels, FEATURES), and each channel's travel in this run.

    Until a channel has travelled across a play's width, that play's position is a guess.
    """
    rows, channels = drive.shape
    features = np.empty((rows, channels, FEATURES))
    travel = np.empty((rows, channels))
    gains = np.array([1 - math.exp(-period / tau) if tau else 1.0 for tau in LAG_SECONDS])
    for row in range(rows):
        for channel in range(channels):
            s, now = state[robots[row], channel], drive[row, channel]
            lag, play = s.lag, s.play
            if steps[row] == 0:
                s.lowest = s.highest = now
                lag[:] = now
                play[:] = now
            for step in range(steps[row]):
                # Lost samples are taken to lie on a straight line.
                source = s.last + (now - s.last) * step / steps[row]
                for k in range(LAGS):
                    lag[k] += gains[k] * (source - lag[k])
                    source = lag[k]
            s.last = now
            moved = lag[_PLAY_SOURCE]
            s.lowest, s.highest = min(s.lowest, moved), max(s.highest, moved)
            travel[row, channel] = s.highest - s.lowest
            features[row, channel, 0] = now
            for k in range(LAGS):
                features[row, channel, 1 + k] = lag[k] - now
            for k in range(PLAYS):
                play[k] = min(max(play[k], moved - PLAY_WIDTHS[k]), moved + PLAY_WIDTHS[k])
                features[row, channel, 1 + LAGS + k] = play[k] - moved
    return features, travel
