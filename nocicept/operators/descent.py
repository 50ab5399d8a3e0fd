"""The gradient descent that the camera's three networks share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def descend(
    network: nn.Module,
    loss_of_a_batch: Callable[[], Tensor],
    steps: int,
    rate: float,
    on_step: Callable[[float], None],
) -> None:
    """`on_step` is told the share that is done."""
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.15)
    network.train()
    for step in range(steps):
        optimiser.zero_grad()
        loss_of_a_batch().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        schedule.step()
        on_step(step / steps)
    network.eval()
