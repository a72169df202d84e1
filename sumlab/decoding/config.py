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
    beam_size: int = 4  # The hypotheses kept at each step. Sampling does not use it.
    min_length: int = 0  # The fewest tokens before the end token.
    max_length: int = 120  # The most tokens, the end token included.
    # A hypothesis of n tokens, the end token included, scores log p / f(n) ** alpha, where f is
    # n ("power", Hugging Face), (5 + n) / 6 ("gnmt", PEGASUS) or n + 1 ("see", See et al.).
    length_penalty: LengthPenalty = "power"
    alpha: float = 1.0  # The exponent of the length penalty. Higher favours longer summaries.
    # "bound" ends when no live hypothesis can still win. "first_finished" is See et al.'s rule:
    # it ends once `beam_size` hypotheses have finished. The others are Hugging Face's, with
    # `early_stopping` true, false and "never".
    stopping: StoppingName = "bound"
    ban_unknown: bool = False  # Never write the unknown token.
    no_repeat_ngram: int = 0  # No run of this many tokens comes twice. 0 is off.
    # Above 1, tokens that the summary already has become less likely, as in Hugging Face.
    repetition_penalty: float = 1.0
    # Whether tokens are drawn at random. By default, if temperature, top_k or top_p is given.
    sample: bool | None = None
    temperature: float | None = None  # Sample with log p divided by this. 1 is the model's own.
    top_k: int | None = None  # Sample from this many of the likeliest tokens. 0 is all.
    top_p: float | None = None  # Sample from the fewest likeliest tokens that hold this share.
    seed: int = 0  # Of sampling. A text's sample depends only on it and on the text.
    first_token: int | None = None  # The id that must come first, such as BART's <s>.
    force_end: bool = False  # At the last step, the end token is forced, with log p = 0.
    # How many TextRank keywords must appear. Taking them from the reference makes an oracle.
    keywords: int = 0
    keywords_from: Literal["source", "reference"] = "source"  # The text that gives the keywords.
    source_length: int | None = None  # Source tokens to read; by default, as in training.
    # Whether a source that is cut still ends with the end token, as in Hugging Face's tokenizers.
    keep_source_end: bool = False
    # The type of weights and activations. Log-probabilities and scores stay float32.
    precision: Literal["float32", "bfloat16"] = "float32"
    # Examples that are decoded together, over all devices.
    batch_size: int = dataclasses.field(default=16, metadata=UNKEYED)
    # Whether each device has a copy of the weights, or a share of them.
    layout: LayoutKind = dataclasses.field(default="data_parallel", metadata=UNKEYED)

    def __post_init__(self) -> None:
        refuse_float16(self.precision)
        super().__post_init__()

    @property
    def oracle(self) -> bool:
        return self.keywords > 0 and self.keywords_from == "reference"

    @property
    def sampling(self) -> bool:
        implied = any(x is not None for x in (self.temperature, self.top_k, self.top_p))
        return implied if self.sample is None else self.sample

    @property
    def hypotheses(self) -> int:
        """How many a batch of the plain search holds. Wider searches take fewer rows to match."""
        return self.batch_size * self.beam_size

    def validate(self) -> None:
        self.require_at_least(1, "beam_size", "max_length", "source_length", "batch_size")
        self.require_at_least(0, "min_length", "no_repeat_ngram", "first_token", "keywords")
        self.require_at_least(0, "top_k", "seed")
        self.require(0 < self.repetition_penalty <= 1e6, "repetition_penalty", "lie in (0, 1e6]")
        rule = "be above 0 (for the likeliest tokens, drop it and set search.beam_size=1)"
        self.require(self.temperature is None or self.temperature > 0, "temperature", rule)
        self.require(self.top_p is None or 0 < self.top_p <= 1, "top_p", "lie in (0, 1]")
        rule = "be 0 when sampling, which cannot force words"
        self.require(not (self.keywords and self.sampling), "keywords", rule)
        self.require(abs(self.alpha) <= 10, "alpha", "lie between -10 and 10")
        self.require(
            self.min_length < self.max_length,
            "min_length",
            f"be below max_length ({self.max_length})",
        )
