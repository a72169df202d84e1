"""The settings of a translation."""

import dataclasses

from sumlab.config import UNKEYED, Config

SYNTHETIC = "synthetic"


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranslatorConfig(Config):
    source: str = "de"  # Languages, as the model names them.
    target: str = "en"
    # A Hugging Face name or folder, where {source} and {target} stand for the languages.
    # "synthetic" translates nothing, and drops and swaps words at random.
    model: str = "Helsinki-NLP/opus-mt-{source}-{target}"
    prefix: str | None = None  # Before each sentence. A T5 gets its instruction by default.
    beam_size: int = 1
    no_repeat_ngram: int = 8  # So many tokens in a row come only once in a sentence. 0 allows any.
    column: str | None = None  # Of the data, with ready translations. Then no model runs.
    # An interpreter that has PyTorch and transformers. By default, sumlab's own.
    python: str | None = dataclasses.field(default=None, metadata=UNKEYED)
    batch_size: int = dataclasses.field(default=32, metadata=UNKEYED)  # Sentences.

    def validate(self) -> None:
        self.require_at_least(1, "beam_size", "batch_size")
        self.require_at_least(0, "no_repeat_ngram")
        for name in ("source", "target", "model"):
            self.require(bool(getattr(self, name).strip()), name, "not be empty")

    @property
    def name(self) -> str:
        return self.model.replace("{source}", self.source).replace("{target}", self.target)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranslateConfig(Config):
    """A section of its own, so that studies and `sumlab summarize` have the same paths."""

    translate: TranslatorConfig = dataclasses.field(default_factory=TranslatorConfig)
