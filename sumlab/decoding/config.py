"""Settings of the search."""

import dataclasses
from typing import Literal

from sumlab.base.config import UNKEYED, Config, LayoutKind, refuse_float16

# rules.py has a table for each of these.
LengthPenalty = Literal["power", "gnmt", "see"]
StoppingName = Literal[
    "bound", "first_finished", "hugging_face_early", "hugging_face", "hugging_face_never"
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchConfig(Config):
    beam_size: int = 4
    min_length: int = 0  # The fewest tokens before the end token.
    max_length: int = 120  # The most tokens, the end token included.
    # A hypothesis of n tokens, the end token included, scores log p / f(n) ** alpha, where f is
    # n ("power", Hugging Face), (5 + n) / 6 ("gnmt", PEGASUS) or n + 1 ("see", See et al.).
    length_penalty: LengthPenalty = "power"
    alpha: float = 1.0
    # "bound" ends when no live hypothesis can still win. "first_finished" is See et al.'s rule:
    # it ends once `beam_size` hypotheses have finished. The others are Hugging Face's, with
    # `early_stopping` true, false and "never".
    stopping: StoppingName = "bound"
    ban_unknown: bool = False
    no_repeat_ngram: int = 0  # No run of this many tokens comes twice. 0 is off.
    first_token: int | None = None  # The id that must come first, such as BART's <s>.
    force_end: bool = False  # At the last step, the end token is forced, with log p = 0.
    # How many TextRank keywords must appear. Taking them from the reference makes an oracle.
    keywords: int = 0
    keywords_from: Literal["source", "reference"] = "source"
    source_length: int | None = None  # Source tokens to read; by default, as in training.
    # Whether a source that is cut still ends with the end token, as in Hugging Face's tokenizers.
    keep_source_end: bool = False
    # The type of weights and activations. Log-probabilities and scores stay float32.
    precision: Literal["float32", "bfloat16"] = "float32"
    batch_size: int = dataclasses.field(default=16, metadata=UNKEYED)  # Over all devices.
    layout: LayoutKind = dataclasses.field(default="data_parallel", metadata=UNKEYED)

    def __post_init__(self) -> None:
        refuse_float16(self.precision)
        super().__post_init__()

    @property
    def oracle(self) -> bool:
        return self.keywords > 0 and self.keywords_from == "reference"

    def validate(self) -> None:
        self.require_at_least(1, "beam_size", "max_length", "source_length", "batch_size")
        self.require_at_least(0, "min_length", "no_repeat_ngram", "first_token", "keywords")
        self.require(abs(self.alpha) <= 10, "alpha", "lie between -10 and 10")
        self.require(
            self.min_length < self.max_length,
            "min_length",
            f"be below max_length ({self.max_length})",
        )
