"""The gate's two networks: the paper's autoencoder, and one that names a fault from the tiles.

>>> Autoencoder()(torch.zeros(5, 3, 24, 32)).shape
torch.Size([5])
>>> Namer(classes=6)(torch.zeros(5, texture.CHANNELS, 15, 20)).shape
torch.Size([5, 3, 6])
"""

import numpy as np
import torch
from torch import Tensor, nn

from nocicept.contract import Array
from nocicept.operators import texture

MEMBERS = 3
_WIDTH = 24


def may_learn(folds: Array) -> Array:
    """For each example's fold, which members train on it."""
    return folds[:, None] != np.arange(MEMBERS)


class Autoencoder(nn.Module):
    """Three convolutions, each with pooling, and their mirror image."""

    def __init__(self) -> None:
        super().__init__()
        encoder: list[nn.Module] = []
        decoder: list[nn.Module] = []
        for wide, deep in ((3, 8), (8, 16), (16, 8)):
            encoder += [nn.Conv2d(wide, deep, 3, padding=1), nn.MaxPool2d(2), nn.LeakyReLU(0.1)]
            decoder[:0] = [nn.ConvTranspose2d(deep, wide, 2, stride=2), nn.LeakyReLU(0.1)]
        self.layers = nn.Sequential(*encoder, *decoder[:-1])

    def forward(self, thumbnails: Tensor) -> Tensor:
        """Each frame's mean squared error, on a scale where black to white is 1."""
        centred = thumbnails / 255 - 0.5
        return (self.layers(centred) - centred).square().mean((1, 2, 3))


class Namer(nn.Module):
    """Independent members side by side, as groups of channels. Each gives a logit a class.

    A member never trains on one share of the runs, so that it can say how an unseen run scores.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(texture.CHANNELS, 1, 1))
        self.register_buffer("spread", torch.ones(texture.CHANNELS, 1, 1))
        wide = MEMBERS * _WIDTH
        self.local = nn.Sequential(
            nn.Conv2d(texture.CHANNELS, wide, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(wide, wide, 2, stride=2, padding=(1, 0), groups=MEMBERS),
            nn.ReLU(inplace=True),
            nn.Conv2d(wide, wide, 3, groups=MEMBERS),
            nn.ReLU(inplace=True),
        )
        self.whole = nn.Sequential(
            nn.Conv1d(2 * wide, 2 * wide, 1, groups=MEMBERS),
            nn.ReLU(inplace=True),
            nn.Conv1d(2 * wide, MEMBERS * classes, 1, groups=MEMBERS),
        )

    def forward(self, tiles: Tensor) -> Tensor:
        scaled = (tiles - self.centre) / self.spread
        found = self.local(scaled.contiguous(memory_format=torch.channels_last)).flatten(2)
        pooled = torch.stack([found.mean(2), found.amax(2)], 2)
        return self.whole(pooled.flatten(1)[..., None]).view(len(tiles), MEMBERS, -1)
