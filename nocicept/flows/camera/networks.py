"""Puts the camera's networks on the configured device, and their weights in and out of a model."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from nocicept.contract import Array, InputError

# Frames are scored one at a time, and threads would only wait for each other.
torch.set_num_threads(1)

_Network = TypeVar("_Network", bound=nn.Module)


def device_named(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f'`device` is "{name}", but torch finds no such GPU. Install a CUDA build of torch, '
            'or set `device = "cpu"`'
        )
    return device


def placed(network: _Network, device: torch.device) -> _Network:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def tensor(values: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(values).to(device, torch.float32)


def stored(network: nn.Module) -> dict[str, Array]:
    prefix = f"{type(network).__name__.lower()}."
    return {name: each.cpu().numpy() for name, each in network.state_dict(prefix=prefix).items()}


def restored(network: _Network, weights: Mapping[str, Array], device: torch.device) -> _Network:
    prefix = f"{type(network).__name__.lower()}."
    network.load_state_dict({k: torch.tensor(weights[prefix + k]) for k in network.state_dict()})
    return placed(network, device).eval()


@torch.inference_mode()
def in_batches(function: Callable[..., Tensor], device: torch.device, *inputs: Array) -> Array:
    starts = range(0, len(inputs[0]), 128)
    batches = ([tensor(each[start : start + 128], device) for each in inputs] for start in starts)
    return np.concatenate([function(*batch).cpu().numpy() for batch in batches])
