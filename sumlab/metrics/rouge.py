"""ROUGE with stemming, as the rouge-score package or the ROUGE-1.5.5 script computes it."""

import dataclasses
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from sumlab.base.config import Config
from sumlab.metrics import reading, rouge_counting, rouge_perl
from sumlab.metrics.rouge_counting import METRICS
from sumlab.text.rouge_tokens import space_out, unicode_tokens

# Text that is not English gets Unicode tokens once ASCII ones would misread this share of its
# words: in all the references together, or in a single text among English ones.
_FOREIGN_DATA, _FOREIGN_TEXT = 0.002, 0.5
_Tokens = Literal["ascii", "unicode"]
_MIXED = "ascii+unicode"  # In a signature, where examples differ in their tokens.
# If a smaller share of the predictions or references seems to have several sentences, the stops are
# stray ones, as in XSum. Papers give such texts to the Perl script unsplit, and their figures move
# by up to 0.03 if they are split.
_SEVERAL_SENTENCES = 0.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class RougeConfig(Config):
    """How to compute ROUGE. `sumlab.score` describes the fields."""

    # "python" equals rouge-score, and "perl" ROUGE-1.5.5.
    rouge: Literal["python", "perl"] = "python"
    tokenizer: Literal["auto", "ascii", "unicode"] = "auto"  # "auto" is "ascii" for English only.
    # Find all sentences anew, or none. By default, unmarked ones.
    split_sentences: bool | None = None
    max_words: int | None = None  # Score only the first so many words of each text.
    su4: bool = False  # Whether to add ROUGE-SU4.

    def validate(self) -> None:
        self.require_at_least(1, "max_words")

    @property
    def metrics(self) -> tuple[str, ...]:
        return (*METRICS, "rougeSU4") if self.su4 else METRICS

    def signature(self, tokens: str) -> str:
        """How a score was made, with the tokens that were used. `su4` changes no score."""
        perl = self.rouge == "perl"
        fields = {
            "rouge": self.rouge,
            "stem": "wordnet+porter" if perl else "porter",
            "tok": tokens,
            "sent": {None: "auto", True: "resplit", False: "newline"}[self.split_sentences],
            "refs": "pooled" if perl else "best",
            "agg": "mean-f1",
            "words": self.max_words,
        }
        return "|".join(f"{name}:{value}" for name, value in fields.items() if value is not None)


def comparable(signature: str) -> str:
    """The part of a signature that two systems must share to be compared.

    A few summaries in another language change a system's tokens, which does not stop a comparison.
    """
    return signature.replace(f"|tok:{_MIXED}|", "|tok:ascii|")


def score(
    predictions: Sequence[str], references: Sequence[str | Sequence[str]], **options: Any
) -> dict[str, Any]:
    """Each mean F1 × 100, `count`, `signature` and any `warnings`. The options are the config's."""
    config = RougeConfig(**options)
    with reading.collect_warnings() as warnings:
        scores, signature = _fractions(predictions, references, config)
    f1_by_metric = zip(config.metrics, scores[:, :, 2].T, strict=True)
    means: dict[str, Any] = {name: 100 * statistics.fmean(f1) for name, f1 in f1_by_metric}
    return means | {"count": len(scores), "signature": signature} | reading.warnings_field(warnings)


def per_example(
    predictions: Sequence[str],
    references: Sequence[str | Sequence[str]],
    config: RougeConfig,
    *,
    details: bool = False,
) -> dict[str, np.ndarray]:
    """Each example's F1 × 100 by metric. `details` adds `NAME_recall` and `NAME_precision`."""
    return measure(predictions, references, config, details=details)[0]


def measure(
    predictions: Sequence[str],
    references: Sequence[str | Sequence[str]],
    config: RougeConfig,
    *,
    details: bool = False,
) -> tuple[dict[str, np.ndarray], str]:
    """The scores of `per_example`, and their signature."""
    scores, signature = _fractions(predictions, references, config)
    columns = {"": 2, "_recall": 1, "_precision": 0} if details else {"": 2}
    return {
        name + suffix: 100 * scores[:, index, column]
        for suffix, column in columns.items()
        for index, name in enumerate(config.metrics)
    }, signature


def _fractions(predictions: Any, references: Any, config: RougeConfig) -> tuple[np.ndarray, str]:
    """Precision, recall and F1 on the last axis, by example and metric, and the signature."""
    summaries, targets = reading.check_texts(predictions, references)
    reading.warn_of_flaws(summaries, targets)
    tokens, kinds = _choose_tokenizers(summaries, targets, config)

    # Encoding everything first keeps the encoder's table in the processor's cache.
    pairs = list(_pairs(summaries, targets, kinds, config))
    overlaps = rouge_counting.overlaps(pairs, su4=config.su4)
    combine = rouge_perl.pool if config.rouge == "perl" else rouge_counting.best
    return combine(overlaps, [len(group) for group in targets]), config.signature(tokens)


def _choose_tokenizers(
    summaries: Sequence[str], targets: Sequence[Sequence[str]], config: RougeConfig
) -> tuple[str, list[_Tokens]]:
    """The signature's name for the tokens, which the references decide, and each example's kind."""
    if config.tokenizer == "ascii":
        reading.warn_of_discarded_letters(summaries, targets)
    if config.tokenizer != "auto":
        return config.tokenizer, [config.tokenizer] * len(summaries)
    if reading.is_foreign([text for group in targets for text in group], _FOREIGN_DATA):
        return "unicode", ["unicode"] * len(summaries)
    kinds: list[_Tokens] = ["ascii"] * len(summaries)
    for index, (summary, group) in enumerate(zip(summaries, targets, strict=True)):
        for text in (summary, *group):
            if not text.isascii() and reading.is_foreign([text], _FOREIGN_TEXT):
                kinds[index] = "unicode"
    return _MIXED if "unicode" in kinds else "ascii", kinds


def _pairs(
    summaries: Sequence[str],
    targets: Sequence[Sequence[str]],
    kinds: Sequence[_Tokens],
    config: RougeConfig,
) -> Iterator[tuple[rouge_counting.Encoded, rouge_counting.Encoded]]:
    encoders = {kind: rouge_counting.Encoder(_tokenizer(kind, config)) for kind in set(kinds)}

    def encode(text: str, kind: _Tokens) -> rouge_counting.Encoded:
        lines: Iterable[str] = text.split("\n")
        if config.max_words is not None:
            lines = map(space_out, lines) if kind == "unicode" else lines
            lines = rouge_perl.truncate(lines, config.max_words)
        return encoders[kind].encode(lines)

    references = iter(_in_lines([text for group in targets for text in group], config))
    for index, summary in enumerate(_in_lines(summaries, config)):
        ours = encode(summary, kinds[index])
        for _ in targets[index]:
            theirs = encode(next(references), kinds[index])
            rouge_counting.check_size(ours, theirs, index)
            yield ours, theirs


def _tokenizer(kind: _Tokens, config: RougeConfig) -> rouge_counting.Tokenizer:
    stems = rouge_perl.tokenizer() if config.rouge == "perl" else rouge_counting.porter_stems
    if kind == "ascii":
        return stems
    # The stemmers know English only, so any other word stays whole.
    return lambda text: [
        stem
        for word in unicode_tokens(text)
        for stem in (stems(word) if word.isascii() else [word])
    ]


def _in_lines(texts: Sequence[str], config: RougeConfig) -> Sequence[str]:
    """One side's texts, with a line for each sentence."""
    if config.split_sentences:
        from sumlab.text.sentences import split_sentences

        return ["\n".join(split_sentences(text)) for text in texts]
    if config.split_sentences is not None:
        return texts
    found = list(map(reading.find_sentences, texts))
    several = sum("\n" in text.strip() for text in found) >= _SEVERAL_SENTENCES * len(texts)
    return found if several or config.rouge != "perl" else texts
