"""Sensor faults to put into a healthy joint's readings."""

import numpy as np

from nocicept.contract import Array

SIMPLE = ("bias", "distortion", "bit_flips", "delay", "loss", "stuck", "ramp")
COMPOUND = ("bias", "distortion", "bit_flips", "delay", "loss")
KINDS = dict.fromkeys(SIMPLE, 1) | {"compound": len(COMPOUND)}
DELAY_SECONDS = 0.2
_FLIPPED_SHARE = 0.3
_RAMP_REACHES = 4


def corrupt(
    readings: Array, rows: slice, kind: str, size: float, period: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Returns what `readings[rows]` becomes, and which of those rows carry added noise.

    `size` is the bias. Distortion is Gaussian noise of half that, a flipped bit is worth 1 to 32
    times it, and a ramp goes up to four times it. `kind` may be a sequence such as "bias+loss".
    """
    parts = kind.replace("compound", "+".join(COMPOUND)).split("+")
    if len(parts) > 1:
        edges = np.linspace(rows.start, rows.stop, len(parts) + 1).astype(int)
        pieces = [
            corrupt(readings, slice(start, stop), part, size, period, rng)
            for part, start, stop in zip(parts, edges, edges[1:], strict=False)
        ]
        values, noisy = zip(*pieces, strict=True)
        return np.concatenate(values), np.concatenate(noisy)

    healthy = readings[rows]
    count = len(healthy)
    match kind:
        case "bias":
            faulty = healthy + size
        case "distortion":
            faulty = healthy + rng.normal(0, abs(size) / 2, count)
        case "bit_flips":
            worth = abs(size) * 2.0 ** rng.integers(0, 6, count)
            flip = np.where(np.floor(healthy / worth) % 2, -worth, worth)
            faulty = healthy + flip * (rng.uniform(size=count) < _FLIPPED_SHARE)
        case "delay":
            late = np.arange(rows.start, rows.stop) - max(1, round(DELAY_SECONDS / period))
            faulty = readings[np.maximum(late, 0)]
        case "loss":
            faulty = np.zeros(count)
        case "stuck":
            faulty = np.full(count, readings[max(rows.start - 1, 0)])
        case "ramp":
            faulty = healthy + np.linspace(0, _RAMP_REACHES * size, count)
        case _:
            raise ValueError(f"unknown fault {kind!r}")
    return faulty, np.full(count, kind == "distortion")
