"""The MLP, as a list of weights and biases, with low-rank adapters that can be merged into it."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import linear

HIDDEN = (128, 64, 32)

Layers: TypeAlias = list[tuple[Tensor, Tensor]]  # weight and bias
Adapter: TypeAlias = list[tuple[Tensor, Tensor]]  # up and down: a layer's change is up @ down

# The layers are too small to gain from threads, and one thread gives the same sums everywhere.
torch.set_num_threads(1)


def new_layers(
    inputs: int, generator: torch.Generator, sizes: Iterable[int] = (*HIDDEN, 1)
) -> Layers:
    return [
        (torch.randn(after, before, generator=generator) / before**0.5, torch.zeros(after))
        for before, after in pairwise((inputs, *sizes))
    ]


def latent(layers: Layers, inputs: Tensor) -> Tensor:
    """The last hidden layer."""
    for weight, bias in layers[:-1]:
        inputs = linear(inputs, weight, bias).relu_()
    return inputs


def outputs(layers: Layers, inputs: Tensor) -> Tensor:
    return linear(latent(layers, inputs), *layers[-1])


def logits(layers: Layers, inputs: Tensor) -> Tensor:
    return outputs(layers, inputs)[:, 0]


def merged(layers: Layers, adapter: Adapter) -> Layers:
    if not adapter:
        return layers
    pairs = zip(layers, adapter, strict=True)
    return [(weight + up @ down, bias) for (weight, bias), (up, down) in pairs]


def optimise(
    groups: Iterable[Iterable[Tensor]],
    loss_at: Callable[[int], Tensor],
    steps: int,
    rate: float,
    decay: float,
) -> None:
    """AdamW with a short warm-up and a linear run-down, in place."""
    parameters = [tensor.requires_grad_() for group in groups for tensor in group]
    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min(10 * (step + 1) / steps, 1 - step / steps)
        optimiser.zero_grad()
        loss_at(step).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    for parameter in parameters:
        parameter.requires_grad_(False)
