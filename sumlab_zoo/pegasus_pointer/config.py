"""The settings of the Transformer that copies."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from pegasus_gsg.system import PegasusSystem
from sumlab.systems.system import Cost
from sumlab.text.tokenizer import Subwords, Tokenizer

if TYPE_CHECKING:
    from sumlab.training.task import Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class PegasusPointerSystem(PegasusSystem):
    """PEGASUS with a copy head and coverage."""

    version: ClassVar[int] = 2

    coverage_weight: float = 1.0  # See et al.'s λ. At 0, the head still reads its coverage.

    def validate(self) -> None:
        super().validate()
        self.require_at_least(0, "coverage_weight")

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        cost, dim = super().cost(vocab_size, source_length, target_length), self.model.dim
        products = (source_length + target_length) * dim * dim  # Keys and queries.
        products += source_length * 2 * dim + target_length * dim  # Coverage and the gate.
        products += source_length * target_length * (dim + 1)
        return cost._replace(
            parameters=cost.parameters + 2 * dim * dim + 3 * dim + 1,
            flops=cost.flops + 2 * products,
            activations=cost.activations + source_length * (dim + 4 * target_length),
            search_state=cost.search_state + source_length * (dim + self.search.beam_size),
        )

    def task(self, tokenizer: Tokenizer) -> "Task":
        from sumlab_zoo.pegasus_pointer.task import PegasusPointerTask

        assert isinstance(tokenizer, Subwords)
        return PegasusPointerTask(self, tokenizer)
