"""What every update method can do, and the methods by name."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from siemguard.adapt.align import FINE_TUNE, Align
from siemguard.adapt.lora import Lora
from siemguard.adapt.replay import TaskAware
from siemguard.errors import SiemguardError
from siemguard.model.examples import Examples
from siemguard.model.model import Model
from siemguard.model.network import Adapter

# From the unchanged base, all current labels and a seed, to the change in each layer.
Method: TypeAlias = Callable[[Model, Examples, int], Adapter]

METHODS: dict[str, Method] = {
    "lora": Lora(),
    "lora-generator": Lora(synthetic_share=0.2),
    "lora-no-replay": Lora(replay=False),
    "lora-task-aware": TaskAware(Lora()),
    "lora-task-aware-generator": TaskAware(Lora(synthetic_share=0.2)),
    "align": Align(),
    "fine-tune": FINE_TUNE,
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise SiemguardError(f"unknown update method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]


def check_method(name: str, has_trees: bool) -> None:
    method_named(name)
    if has_trees and name != "lora":
        raise SiemguardError(f"the update method {name!r} is for mlp models, and not mlp-gbdt")


def fitted(base: Model, taught: Examples, method: str, seed: int) -> Model:
    """The base after learning the labels. Trees have one way to learn, in place of the default."""
    if not base.trees:
        return replace(base, adapter=method_named(method)(base, taught, seed))
    check_method(method, has_trees=True)
    from siemguard.adapt.renewal import renewed

    return renewed(base, taught, seed)
