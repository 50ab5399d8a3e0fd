"""The conditional variational autoencoder: joints given the drive's history.

    encoder   q(z | a window of joints and drive)     a BiLSTM, used in training only
    prior     p(z | drive history)                    stands in for the encoder when serving
    decoder   p(joint | its own drivers, z)           a mean head and a variance head

Serving never shows the network a joint reading, so a failed sensor cannot leak into what is
expected of it or of its neighbours. The decoder is one small network a joint, which corrects
that joint's linear model; z carries what the joints share, such as load.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from nocicept.contract import Array
from nocicept.operators.history import FEATURES, LAGS

# These networks are too small to gain from threads, whose spinning costs a core.
torch.set_num_threads(1)

WINDOW = 10
LATENT = 6
_HIDDEN = 24
_CONTEXT = [0, 4, LAGS + 3]
"""What the prior sees of every channel: its position, speed and direction of approach."""


class _PerJoint(nn.Module):
    """A separate linear layer for each joint, on (joints, rows, inputs)."""

    def __init__(self, joints: int, inputs: int, outputs: int, scale: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(joints, inputs, outputs) * scale / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(joints, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class Cvae(nn.Module):
    drivers: Tensor
    """(joints, most drivers): each joint's channels."""
    used: Tensor
    """(joints, 1, most drivers × FEATURES): zero where `drivers` is only padding."""
    lowest: Tensor
    highest: Tensor
    centre: Tensor
    scale: Tensor
    coefficients: Tensor
    offset: Tensor
    spread: Tensor
    """The typical error of each joint's linear model, which is the network's unit."""

    def __init__(self, channels: int, joints: int, most_drivers: int) -> None:
        super().__init__()
        own = most_drivers * FEATURES
        self.register_buffer("drivers", torch.zeros(joints, most_drivers, dtype=torch.long))
        self.register_buffer("used", torch.zeros(joints, 1, own))
        self.register_buffer("coefficients", torch.zeros(channels * FEATURES, joints))
        for name in ("lowest", "highest", "centre", "scale"):
            self.register_buffer(name, torch.zeros(channels, FEATURES))
        for name in ("offset", "spread"):
            self.register_buffer(name, torch.zeros(joints))
        self.encoder = nn.LSTM(channels + joints, _HIDDEN, batch_first=True, bidirectional=True)
        self.posterior_head = nn.Linear(2 * _HIDDEN, 2 * LATENT)
        self.prior_net = nn.Sequential(
            nn.Linear(channels * len(_CONTEXT), _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, 2 * LATENT)
        )
        self.first = _PerJoint(joints, own + LATENT, _HIDDEN)
        self.second = _PerJoint(joints, _HIDDEN, _HIDDEN)
        self.heads = _PerJoint(joints, _HIDDEN, 2, scale=0.1)

    @classmethod
    def from_weights(cls, weights: dict[str, Array]) -> "Cvae":
        """In double precision, so that a row's score does not depend on its batch."""
        network = cls(len(weights["centre"]), *weights["drivers"].shape).double()
        names = network.state_dict()
        network.load_state_dict({name: torch.tensor(weights[name]) for name in names})
        return network.eval()

    def linear(self, features: Tensor) -> Tensor:
        return torch.addmm(self.offset, features.flatten(1), self.coefficients)

    def condition(self, features: Tensor) -> Tensor:
        """Standardised features, held to the trained range: only the linear model extrapolates."""
        return (features.clamp(self.lowest, self.highest) - self.centre) / self.scale

    def posterior(self, window: Tensor) -> tuple[Tensor, ...]:
        _, (ends, _) = self.encoder(window)
        return self.posterior_head(torch.cat(tuple(ends), 1)).chunk(2, 1)

    def prior(self, condition: Tensor) -> tuple[Tensor, ...]:
        return self.prior_net(condition[:, :, _CONTEXT].flatten(1)).chunk(2, 1)

    def decode(self, condition: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log variance (rows, joints) of the linear model's error, in `spread`s."""
        joints = len(self.drivers)
        own = condition.index_select(1, self.drivers.flatten()).view(len(z), joints, -1)
        x = torch.cat([own.transpose(0, 1) * self.used, z.expand(joints, -1, -1)], 2)
        mean, log_variance = self.heads(silu(self.second(silu(self.first(x))))).unbind(2)
        return mean.T, log_variance.T.clamp(-4, 6)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The expected joints and their standard deviations, from the drive alone."""
        condition = self.condition(features)
        mean, log_variance = self.decode(condition, self.prior(condition)[0])
        return self.linear(features) + mean * self.spread, (log_variance / 2).exp() * self.spread

    def predict(self, features: Array) -> tuple[Array, Array]:
        with torch.inference_mode():
            # Slices of this size stay in the processor's cache.
            parts = [self(part) for part in torch.from_numpy(features).split(512)]
            means, deviations = zip(*parts, strict=True)
            return torch.cat(means).numpy(), torch.cat(deviations).numpy()
