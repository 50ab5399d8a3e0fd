"""The failure predictor: views of the frame, mask and point images in, a logit out.

>>> Predictor(numbers=6)(torch.zeros(5, VIEWS, LAYERS, SIDE, SIDE), torch.zeros(5, 6)).shape
torch.Size([5, 3])
"""

import torch
from torch import Tensor, nn

from nocicept.operators.gate import MEMBERS
from nocicept.operators.views import LAYERS, SIDE, VIEWS

_WIDTHS, _FEATURES = (12, 16, 24), 24


class Predictor(nn.Module):
    """A branch for each view and one for the plan's numbers, fused by two dense layers.

    As in the gate's namer, groups of channels are independent members.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(numbers))
        self.register_buffer("spread", torch.ones(numbers))
        branches, layers, before = VIEWS * MEMBERS, list[nn.Module](), VIEWS * LAYERS
        for width in _WIDTHS:
            groups = branches if layers else VIEWS
            layers += [
                nn.Conv2d(before, branches * width, 3, stride=2, padding=1, groups=groups),
                nn.BatchNorm2d(before := branches * width),
                nn.ReLU(inplace=True),
            ]
        self.views = nn.Sequential(
            *layers, nn.Conv2d(before, branches * _FEATURES, SIDE // 8, groups=branches)
        )
        self.plan = nn.Linear(numbers, MEMBERS * _FEATURES)
        self.fuse = nn.Sequential(
            nn.ReLU(),
            nn.Conv1d(MEMBERS * (VIEWS + 1) * _FEATURES, MEMBERS * 32, 1, groups=MEMBERS),
            nn.ReLU(inplace=True),
            nn.Conv1d(MEMBERS * 32, MEMBERS, 1, groups=MEMBERS),
        )

    def forward(self, views: Tensor, numbers: Tensor) -> Tensor:
        stacked = (views.flatten(1, 2) / 128 - 1).contiguous(memory_format=torch.channels_last)
        seen = self.views(stacked).reshape(-1, VIEWS, MEMBERS, _FEATURES).transpose(1, 2)
        planned = self.plan((numbers - self.centre) / self.spread).view(-1, MEMBERS, 1, _FEATURES)
        return self.fuse(torch.cat([seen, planned], 2).flatten(1)[..., None])[..., 0]
