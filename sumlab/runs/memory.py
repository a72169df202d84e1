"""What one device holds during a training step or a search, by formula. It imports no JAX.

benchmarks/partitioning.py compares these figures with the compiler's.
"""

import math

from sumlab.decoding.config import SearchConfig
from sumlab.nn.batch import positions_at_once
from sumlab.systems.system import Cost
from sumlab.training.config import TrainingConfig

_BYTES = {"float32": 4, "bfloat16": 2}
# How many numbers an optimizer keeps for each parameter. Too small to count are Adafactor's row and
# column of each matrix, and Muon's second number for embeddings and vectors.
_OPTIMIZER_STATE = {"adam": 2, "adagrad": 1, "adafactor": 0, "muon": 1}


def training_memory(cost: Cost, config: TrainingConfig, devices: int = 1) -> dict[str, float]:
    """Bytes on each device, by what they hold, as the backward pass begins."""
    choice = config.choice
    width = _BYTES[choice.precision]
    shares = devices if choice.layout == "fully_sharded" else 1
    own = cost.parameters / shares
    narrow_copy = width * own if width < 4 else 0
    rows = math.ceil(config.batch_size / choice.microbatches / devices)
    parts = {
        "weights": 4 * own + narrow_copy + (width * cost.table if shares > 1 else 0),
        # Microbatches add theirs to one sum as they arise. The output layer's comes first, whole.
        "gradients": 4 * (own + cost.table),
        "optimizer": 4 * own * _OPTIMIZER_STATE[config.optimizer.kind],
        "activations": rows * (width * cost.activations + (4 - width) * cost.wide_activations),
        # One chunk of them, and its gradient.
        "logits": 2 * 4 * positions_at_once(math.ceil(rows * cost.positions)) * cost.vocab_size,
    }
    return {name: part for name, part in parts.items() if part}


def search_memory(cost: Cost, search: SearchConfig, devices: int = 1) -> dict[str, float]:
    """Bytes on each device, by what they hold."""
    width = _BYTES[search.precision]
    shares = devices if search.layout == "fully_sharded" else 1
    # For products in half precision, a GPU pads a copy of the table to a multiple of eight rows.
    tables = (shares > 1) + (width < 4 and cost.vocab_size % 8 > 0)
    return {
        "weights": width * (cost.parameters / shares + tables * cost.table),
        "search": width * cost.search_state * math.ceil(search.batch_size / devices),
    }
