"""Settings of the pretraining objective (Zhang et al. 2020, section 3)."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from sumlab.base.config import Config

_RELEASED = {
    "scoring": "released",
    "splitter": "released",
    "seq_candidates": 42,  # What the official code derives from limits of 512 and 256 at 0.3.
    "mlm_whole_words": True,
}
_LARGE = {"ratio": 0.45, "visible": 0.2}


@dataclasses.dataclass(frozen=True, kw_only=True)
class GapConfig(Config):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "released": _RELEASED,
        "large": _LARGE,
        "mixed": {**_LARGE, "min_ratio": 0.15, "noise": 0.2},
        "mixed_released": {
            **_RELEASED,
            "ratio": 0.45,
            "min_ratio": 0.1485,
            "visible": 0.1,
            "noise": 0.04,
            "noise_kind": "normal",
        },
        "mlm": {"strategy": "none", "mlm_ratio": 0.15},
    }

    # "none" makes no gaps, which leaves masked words as the only objective.
    strategy: Literal["lead", "random", "ind_orig", "ind_uniq", "seq_orig", "seq_uniq", "none"] = (
        "ind_orig"
    )
    ratio: float = 0.3  # Share of a document's sentences that become the target.
    # Keep only the first sentences, up to this many words but at least two. Gaps are chosen
    # before truncation, so without this a long document's mostly lie beyond the source limit.
    max_words: int | None = None
    min_ratio: float | None = None  # Draw each document's ratio between this and `ratio`.
    visible: float = 0.0  # The chance that a selected sentence stays in the input too.
    # Scores are multiplied by 1 + noise × z, with z uniform on [-1, 1] or standard normal.
    noise: float = 0.0
    noise_kind: Literal["uniform", "normal"] = "uniform"
    # "released" drops stop words and rounds to float32, which decides some ties otherwise.
    scoring: Literal["plain", "released"] = "plain"
    # "released" ends a sentence at every . ! or ? before a space, abbreviations included.
    splitter: Literal["standard", "released"] = "standard"
    # Seq takes time quadratic in the sentences, so it chooses and counts among the first so many.
    seq_candidates: int = 1000
    mlm_ratio: float = 0.0  # Share of the remaining input that the encoder has to restore.
    mlm_whole_words: bool = False  # Otherwise single tokens.

    def validate(self) -> None:
        self.require(0 < self.ratio < 1, "ratio", "lie strictly between 0 and 1")
        self.require_at_least(1, "max_words", "seq_candidates")
        if self.min_ratio is not None:
            rule = f"be above 0 and at most ratio ({self.ratio})"
            self.require(0 < self.min_ratio <= self.ratio, "min_ratio", rule)
        for name in ("visible", "noise", "mlm_ratio"):
            self.require(0 <= getattr(self, name) < 1, name, "be at least 0 and below 1")
        if self.noise:
            rule = "be ind_orig or ind_uniq for noise to have scores to act on"
            self.require(self.strategy.startswith("ind"), "strategy", rule)
        if self.strategy == "none":
            self.require(self.mlm_ratio > 0, "mlm_ratio", "be positive when strategy is none")

    @property
    def is_random(self) -> bool:
        """Whether a document's input and target change from one epoch to the next."""
        drawn = (self.min_ratio, self.visible, self.noise, self.mlm_ratio)
        return self.strategy == "random" or any(drawn)
