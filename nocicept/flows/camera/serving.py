"""Runs a trained network on one example.

On the CPU that is its ONNX export in OpenCV, which takes half the time and does not load torch.
"""

from collections.abc import Callable, Mapping

import cv2
import numpy as np

from nocicept.contract import Array


def served(name: str, weights: Mapping[str, Array], device: str) -> Callable[..., Array]:
    if device != "cpu":
        from nocicept.flows.camera import networks

        return networks.in_torch(name, weights, device)
    network = cv2.dnn.readNetFromONNX(weights[f"{name}.onnx"])

    def run(*inputs: Array) -> Array:
        for number, each in enumerate(inputs):
            network.setInput(np.ascontiguousarray(each[None], np.float32), f"input{number}")
        return network.forward()[0]

    return run
