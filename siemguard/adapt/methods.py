"""What every update method can do, and the methods by name."""

from collections.abc import Callable
from typing import TypeAlias

from siemguard.adapt.lora import Lora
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
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise SiemguardError(f"unknown update method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
