"""Gap-sentence generation: a text's most important sentences become its target.

This is section 3 of Zhang et al. (2020). Selection has two halves. A `Strategy` ranks the
sentences, which is costly and always gives the same, so pretraining stores the ranking. `draw_gaps`
takes the top of it, which is cheap and holds all the randomness, so it runs anew in every epoch.
"""

import abc
import dataclasses
import functools
import hashlib
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar, Literal, cast

import numpy as np

from pegasus_gsg.importance import greedy_order, independent_scores
from sumlab.base import plugins, slots
from sumlab.base.config import Config, keyed_values, resolve
from sumlab.text.rouge_tokens import space_out
from sumlab.text.sentences import split_sentences
from sumlab.training.objective import Objective, Settings

MASK = "<mask_1>"
# The official code has no rule for the full-width marks, and so never splits Chinese or Japanese.
_RELEASED_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])(?![。！？])", re.ASCII)
_RELEASED = {
    "scoring": "released",
    "splitter": "released",
    "seq_candidates": 42,  # What the official code derives from limits of 512 and 256 at 0.3.
    "mlm_whole_words": True,
}
_LARGE = {"ratio": 0.45, "visible": 0.2}


@dataclasses.dataclass(frozen=True)
class Strategy(abc.ABC):
    """A way to choose gaps. `STRATEGIES` lists the built-in ones; users write a `GapRule`."""

    unique: bool = False  # Whether ROUGE counts a word only once (Uniq) or every time (Orig).

    shuffles: ClassVar[bool] = False  # Whether each epoch replaces the ranking by a random one.
    takes_noise: ClassVar[bool] = False  # Whether its priorities are scores that noise may scale.
    reads_text: ClassVar[bool] = True  # Otherwise only the number of sentences counts.

    @abc.abstractmethod
    def rank(self, sentences: Sequence[str], config: "GapConfig") -> np.ndarray:
        """A priority for each sentence, as floats. The highest become gaps.

        An array that is shorter than `sentences` leaves the later ones out of the choice.
        """


class Lead(Strategy):
    """The first sentences."""

    reads_text = False

    def rank(self, sentences: Sequence[str], config: "GapConfig") -> np.ndarray:
        return -np.arange(len(sentences), dtype=float)


class Random(Lead):
    """Any sentences, with equal chances."""

    shuffles = True


class Independent(Strategy):
    """Ind: the sentences that score best, each taken alone against the rest of the document."""

    takes_noise = True

    def rank(self, sentences: Sequence[str], config: "GapConfig") -> np.ndarray:
        released = config.scoring == "released"
        return independent_scores(sentences, unique=self.unique, released=released).astype(float)


class Sequential(Strategy):
    """Seq: a set of sentences that is grown greedily to score best against the rest."""

    def rank(self, sentences: Sequence[str], config: "GapConfig") -> np.ndarray:
        size, released = min(len(sentences), config.seq_candidates), config.scoring == "released"
        count = count_gaps(size, config.ratio, config)
        order = greedy_order(sentences, count, size, unique=self.unique, released=released)
        priorities = np.zeros(size)
        priorities[order] = np.arange(count, 0, -1)
        return priorities


class NoGaps(Strategy):
    """No sentence at all, which leaves masked words as the only objective."""

    reads_text = False

    def rank(self, sentences: Sequence[str], config: "GapConfig") -> np.ndarray:
        return np.zeros(0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GapRule(Config, abc.ABC):
    """A way of your own to choose gaps. Its fields are settings under `gaps.strategy`."""

    @abc.abstractmethod
    def scores(self, sentences: list[str]) -> Sequence[float] | np.ndarray:
        """A number for each of two or more sentences. The highest become gaps.

        The same sentences must always get the same scores, since pretraining stores them.
        """


class Own(Strategy):
    """The user's `GapRule`, or a function that does what its `scores` does."""

    takes_noise = True

    def rank(self, sentences: Sequence[str], config: "GapConfig") -> np.ndarray:
        if len(sentences) < 2:
            return np.zeros(len(sentences))
        rule = resolve(config, "strategy")
        function = rule.scores if isinstance(rule, GapRule) else rule
        with plugins.as_users_code(slots.file_of(slots.definition_of(rule))):
            result = function(list(sentences))
        wanted = f"a number for each of the {len(sentences)} sentences"
        try:
            scores = np.array(result, float)
        except (TypeError, ValueError):
            raise slots.wrong_result(function, wanted, slots.Described(f"{result!r:.60}")) from None
        if scores.shape != (len(sentences),):
            raise slots.wrong_result(function, wanted, result)
        if np.isnan(scores).any():
            raise slots.wrong_result(function, wanted, slots.Described("NaN or None for some"))
        return scores


_OWN = Own()
_RULE = slots.Slot("gap rule", GapRule, functions=True, training_only=True)

StrategyName = Literal["lead", "random", "ind_orig", "ind_uniq", "seq_orig", "seq_uniq", "none"]
STRATEGIES: dict[StrategyName, Strategy] = {
    "lead": Lead(),
    "random": Random(),
    "ind_orig": Independent(),
    "ind_uniq": Independent(unique=True),
    "seq_orig": Sequential(),
    "seq_uniq": Sequential(unique=True),
    "none": NoGaps(),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class GapConfig(Objective):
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

    # How sentences are chosen: a built-in way, or your own gap rule as FILE.py:NAME.
    strategy: StrategyName | str | GapRule | Callable[[list[str]], Any] | slots.Stored = (
        dataclasses.field(default="ind_orig", metadata={"own": _RULE})
    )
    ratio: float = 0.3  # Share of a document's sentences that become the target.
    # Keep only the first sentences, up to this many words but at least two. Gaps are chosen
    # before truncation, so without this a long document's mostly lie beyond the source limit.
    max_words: int | None = None
    min_ratio: float | None = None  # Draw each document's ratio between this and `ratio`.
    visible: float = 0.0  # The chance that a selected sentence stays in the input too.
    # Scores are multiplied by 1 + noise × z, with z uniform on [-1, 1] or standard normal.
    noise: float = 0.0
    noise_kind: Literal["uniform", "normal"] = "uniform"  # How z is drawn.
    # "released" drops stop words and rounds to float32, as the official code does.
    scoring: Literal["plain", "released"] = "plain"
    # "released" ends a sentence at every . ! or ? before a space, abbreviations included.
    splitter: Literal["standard", "released"] = "standard"
    # Seq's time is quadratic in the sentences, so it takes its share from only the first so many.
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
            self.require(self.selector.takes_noise, "strategy", rule)
        if self.strategy == "none":
            self.require(self.mlm_ratio > 0, "mlm_ratio", "be positive when strategy is none")

    @property
    def selector(self) -> Strategy:
        """The strategy that the setting names. All selection finds it through this property."""
        built_in = isinstance(self.strategy, str)
        return STRATEGIES[cast(StrategyName, self.strategy)] if built_in else _OWN

    @property
    def is_random(self) -> bool:
        """Whether a document's input and target change from one epoch to the next."""
        drawn = (self.min_ratio, self.visible, self.noise, self.mlm_ratio)
        return self.selector.shuffles or any(drawn)

    @property
    def fewest_sentences(self) -> int:
        """With one sentence as the gap, nothing would be left to read."""
        return 1 if self.strategy == "none" else 2

    def common(self, model: Any) -> Settings:
        own = {"gaps": {"splitter": self.splitter, "fewest_sentences": self.fewest_sentences}}
        return own | ({"source_prefix": model.source_prefix} if model.source_prefix else {})

    def extras(self) -> list[Settings]:
        """Where a document is cut and, if that takes its text, how its sentences rank."""
        cut = {"gaps": {"max_words": self.max_words}}
        if not self.selector.reads_text:
            return [cut]
        decisive: tuple[str, ...] = ("strategy", "scoring", "max_words")
        decisive += ("seq_candidates",) * isinstance(self.selector, Sequential)
        ranking = {k: v for k, v in keyed_values(self).items() if k.partition(".")[0] in decisive}
        return [cut, {"gaps": ranking, **self.own_code()}]

    def own_code(self) -> Settings:
        """The content of the user's gap rule, if there is one."""
        if isinstance(self.strategy, str):
            return {}
        return {"code": {slots.short_spec(self.strategy): slots.content_of(self.strategy)}}


@dataclasses.dataclass(frozen=True)
class Gaps:
    """A text's sentences, and the indices of those that the model has to generate."""

    sentences: tuple[str, ...]
    selected: tuple[int, ...]
    visible: tuple[int, ...] = ()  # Those of `selected` that stay in the input.

    @property
    def input(self) -> str:
        """The text with one mask in place of each hidden sentence."""
        hidden = set(self.selected) - set(self.visible)
        return " ".join(
            MASK if index in hidden else sentence for index, sentence in enumerate(self.sentences)
        )

    @property
    def target(self) -> str:
        """The selected sentences in document order."""
        return " ".join(self.sentences[index] for index in self.selected)


def make_gaps(text: str, config: GapConfig, *, seed: int = 0, epoch: int = 0) -> Gaps:
    """Splits `text` into sentences and selects the gaps that pretraining would."""
    return choose_gaps(read_sentences(text, config), config, seed, epoch)


def select_gaps(
    sentences: Sequence[str], config: GapConfig, *, seed: int = 0, epoch: int = 0
) -> tuple[int, ...]:
    """The ascending indices of max(1, floor(n * ratio)) of n sentences; none if n is 0."""
    return choose_gaps(tuple(sentences), config, seed, epoch).selected


def choose_gaps(sentences: tuple[str, ...], config: GapConfig, seed: int, epoch: int) -> Gaps:
    priorities = config.selector.rank(sentences, config)
    if not config.is_random:  # Seeding a generator is slow.
        return Gaps(sentences, highest(priorities, config.ratio, config))
    random = generator(fingerprint(sentences), seed, epoch)
    return Gaps(sentences, *draw_gaps(priorities, config, random))


def read_sentences(text: str, config: GapConfig) -> tuple[str, ...]:
    return cut_sentences(all_sentences(text, config), config)


def all_sentences(text: str, config: GapConfig) -> tuple[str, ...]:
    split = {"standard": split_sentences, "released": _split_as_released}[config.splitter]
    return tuple(split(text))


def cut_sentences(sentences: tuple[str, ...], config: GapConfig) -> tuple[str, ...]:
    if config.max_words is None:
        return sentences
    totals = itertools.accumulate(len(space_out(sentence).split()) for sentence in sentences)
    return sentences[: max(2, sum(total <= config.max_words for total in totals))]


def draw_gaps(
    priorities: np.ndarray, config: GapConfig, random: np.random.Generator
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The selected indices, and those of them that stay visible."""
    size = len(priorities)
    ratio = random.uniform(config.min_ratio, config.ratio) if config.min_ratio else config.ratio
    if config.selector.shuffles:
        priorities = random.permutation(size)
    elif config.noise:
        normal = config.noise_kind == "normal"
        z = random.standard_normal(size) if normal else random.uniform(-1, 1, size)
        priorities = priorities * (1 + config.noise * z)
    selected = highest(priorities, ratio, config)
    visible = itertools.compress(selected, (random.random(len(selected)) < config.visible).tolist())
    return selected, tuple(visible)


def count_gaps(sentences: int, ratio: float, config: GapConfig) -> int:
    if config.scoring == "released":
        count = math.floor(np.float32(sentences) * np.float32(ratio))
    else:
        numerator, denominator = _as_written(ratio)
        count = sentences * numerator // denominator
    return min(sentences, max(1, count))


def fingerprint(sentences: Sequence[str]) -> np.ndarray:
    """A digest of the text that seeds its random draws, whatever its id or place in the data."""
    text = "\n".join(sentences).encode(errors="surrogatepass")
    return np.frombuffer(hashlib.sha256(text).digest()[:8], "<u4")


def generator(document: np.ndarray, seed: int, epoch: int) -> np.random.Generator:
    words = [*document.tolist(), seed, epoch]
    fit = min(words) >= 0 and max(words) < 2**32  # Then an array gives the same draws, sooner.
    return np.random.default_rng(np.array(words, np.uint32) if fit else words)


def _split_as_released(text: str) -> list[str]:
    """In the official code, an abbreviation ends a sentence and a bare line break does not."""
    return list(filter(None, map(str.strip, _RELEASED_SENTENCE_END.split(text))))


@functools.lru_cache(maxsize=16)
def _as_written(ratio: float) -> tuple[int, int]:
    """The ratio as an exact fraction. In floating point, 100 * 0.29 falls short of 29."""
    return Decimal(str(ratio)).as_integer_ratio()


def highest(priorities: np.ndarray, ratio: float, config: GapConfig) -> tuple[int, ...]:
    # The sort is stable, so a tie goes to the later sentence.
    order = priorities.argsort(stable=True)[::-1]
    return tuple(sorted(order[: count_gaps(len(order), ratio, config)].tolist()))
