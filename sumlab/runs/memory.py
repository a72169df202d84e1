"""What one device holds during a training step or a search, by formula. It imports no JAX."""

import math

from sumlab.decoding.config import SearchConfig
from sumlab.systems.system import Cost
from sumlab.training.config import TrainingConfig

_BYTES = {"float32": 4, "bfloat16": 2}
# How many numbers an optimizer keeps for each parameter. Too small to count are Adafactor's row and
# column of each matrix, and Muon's second number for embeddings and vectors.
_OPTIMIZER_STATE = {"adam": 2, "adagrad": 1, "adafactor": 0, "muon": 1}


def training_memory(cost: Cost, config: TrainingConfig, devices: int = 1) -> dict[str, float]:
    """Bytes on each device, by what they hold."""
    weights, width = 4 * cost.parameters, _BYTES[config.choice.precision]
    share = 1 / devices if config.choice.layout == "fully_sharded" else 1
    rows = math.ceil(config.batch_size / config.choice.microbatches / devices)
    parts = {
        "weights": share * (weights + (width * cost.parameters if width < 4 else 0)),
        "gradients": share * weights * (2 if config.choice.microbatches > 1 else 1),
        "optimizer": share * weights * _OPTIMIZER_STATE[config.optimizer.kind],
        "activations": width * cost.activations * rows,
    }
    return {name: part for name, part in parts.items() if part}


def search_memory(cost: Cost, search: SearchConfig, devices: int = 1) -> dict[str, float]:
    """Bytes on each device, by what they hold."""
    width = _BYTES[search.precision]
    share = 1 / devices if search.layout == "fully_sharded" else 1
    return {
        "weights": share * width * cost.parameters,
        "search": width * cost.search_state * math.ceil(search.batch_size / devices),
    }
