"""The paper's predictor as written: four separate branches at 320×240, and 225,297 parameters."""

import numpy as np
import torch
from torch import nn

from nocicept.flows.camera import cell, images
from nocicept.operators import waypoints
from nocicept.operators.colour_mask import colour_mask
from nocicept.operators.descent import descend
from nocicept.operators.texture import halve

EPOCHS, BATCH = 20, 32


def branch(channels):
    layers = []
    for before, after in ((channels, 8), (8, 16), (16, 32)):
        convolution = nn.Conv2d(before, after, 3, stride=2, padding=1)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(640, 64), nn.ReLU())


class Paper(nn.Module):
    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList(branch(channels) for channels in (3, 1, 1, 1))
        self.fuse = nn.Sequential(
            nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, 1)
        )

    def forward(self, layers):
        parts = zip(self.branches, layers.split([3, 1, 1, 1], 1), strict=True)
        seen = [own(part.contiguous(memory_format=torch.channels_last)) for own, part in parts]
        return self.fuse(torch.cat(seen, 1))[:, 0]


def inputs_of(cycles, place):
    layers = np.empty((len(cycles), 240, 320, 6), np.uint8)
    for own, *row in zip(
        layers, *(cycles.values[k] for k in ("image", "pick", "place")), strict=True
    ):
        half, (_, points) = halve(images.decode(row[0])), place.locate(place.ends(*row[1:]))
        spots = 255 * waypoints.point_images(points * (320, 240), 320, 240, radius=5)
        own[:] = np.dstack([half, colour_mask(half, cell.HSV_RANGES), *spots])
    return torch.from_numpy(layers).permute(0, 3, 1, 2)


def probabilities(taught, tested, place):
    torch.manual_seed(0)
    network, layers = Paper().to(memory_format=torch.channels_last), inputs_of(taught, place)
    assert sum(each.numel() for each in network.parameters()) == 225_297
    failed = torch.from_numpy(~taught.values["success"].astype(bool)).float()

    def loss():
        rows = torch.randint(len(failed), (BATCH,))
        return nn.functional.binary_cross_entropy_with_logits(
            network(layers[rows] / 255), failed[rows]
        )

    descend(network, loss, EPOCHS * len(failed) // BATCH, 0.002, lambda _: None)
    with torch.no_grad():
        batches = inputs_of(tested, place).split(BATCH)
        return torch.cat([network(batch / 255) for batch in batches]).sigmoid().numpy()
