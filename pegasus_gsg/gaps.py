"""Gap-sentence generation: the sentences that best sum up a text become its target.

Selection has two halves. `rank_sentences` is costly and fixed, so pretraining stores its result.
`draw_gaps` is cheap and holds all the randomness, so it runs anew in every epoch.
"""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
from rich.table import Table
from rich.text import Text

from pegasus_gsg import importance
from pegasus_gsg.gap_config import GapConfig
from pegasus_gsg.importance import greedy_order, independent_scores
from sumlab.report.tables import printable
from sumlab.text.rouge_tokens import space_out
from sumlab.text.sentences import split_sentences

MASK = "<mask_1>"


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
    priorities = rank_sentences(sentences, config)
    if not config.is_random:  # Seeding a generator is slow.
        return Gaps(sentences, _highest(priorities, config.ratio, config))
    random = generator(fingerprint(sentences), seed, epoch)
    return Gaps(sentences, *draw_gaps(priorities, config, random))


def read_sentences(text: str, config: GapConfig) -> tuple[str, ...]:
    split = importance.split_as_released if config.splitter == "released" else split_sentences
    sentences = tuple(split(text))
    if config.max_words is None:
        return sentences
    totals = itertools.accumulate(len(space_out(sentence).split()) for sentence in sentences)
    return sentences[: max(2, sum(total <= config.max_words for total in totals))]


def rank_sentences(sentences: Sequence[str], config: GapConfig) -> np.ndarray:
    """A priority for each sentence that may be selected. The highest go first."""
    if config.strategy == "none":
        return np.zeros(0)
    if config.strategy in ("lead", "random"):
        return -np.arange(len(sentences), dtype=float)
    if config.strategy.startswith("ind"):
        return independent_scores(sentences, config).astype(float)
    priorities = np.zeros(min(len(sentences), config.seq_candidates))
    order = greedy_order(sentences, count_gaps(len(priorities), config.ratio, config), config)
    priorities[order] = np.arange(len(order), 0, -1)
    return priorities


def draw_gaps(
    priorities: np.ndarray, config: GapConfig, random: np.random.Generator
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The selected indices, and those of them that stay visible."""
    size = len(priorities)
    ratio = random.uniform(config.min_ratio, config.ratio) if config.min_ratio else config.ratio
    if config.strategy == "random":
        priorities = random.permutation(size)
    elif config.noise:
        normal = config.noise_kind == "normal"
        z = random.standard_normal(size) if normal else random.uniform(-1, 1, size)
        priorities = priorities * (1 + config.noise * z)
    selected = _highest(priorities, ratio, config)
    visible = itertools.compress(selected, random.random(len(selected)) < config.visible)
    return selected, tuple(visible)


def count_gaps(sentences: int, ratio: float, config: GapConfig) -> int:
    if config.scoring == "released":
        count = math.floor(np.float32(sentences) * np.float32(ratio))
    else:  # The ratio as it was written: in floating point, 100 * 0.29 falls short of 29.
        numerator, denominator = Decimal(str(ratio)).as_integer_ratio()
        count = sentences * numerator // denominator
    return min(sentences, max(1, count))


def fingerprint(sentences: Sequence[str]) -> np.ndarray:
    """Stands for a document in its random draws, so that its id and position play no part."""
    text = "\n".join(sentences).encode(errors="surrogatepass")
    return np.frombuffer(hashlib.sha256(text).digest()[:8], "<u4")


def generator(document: np.ndarray, seed: int, epoch: int) -> np.random.Generator:
    return np.random.default_rng([*document.tolist(), seed, epoch])


def _highest(priorities: np.ndarray, ratio: float, config: GapConfig) -> tuple[int, ...]:
    # The sort is stable, so a tie goes to the later sentence.
    order = priorities.argsort(stable=True)[::-1]
    return tuple(sorted(order[: count_gaps(len(order), ratio, config)].tolist()))


# § A document with its gaps and scores, for a terminal.


def gap_table(name: str, gaps: Gaps, config: GapConfig) -> Table:
    """A line for each sentence. Gaps are marked in words too, for terminals without colour."""
    option = "Uniq" if config.strategy.endswith("uniq") else "Orig"
    caption = f"Score: ROUGE1-F1 × 100 ({option}) of the sentence alone against all the others."
    if len(gaps.sentences) < 2 and config.strategy != "none":
        caption += " Pretraining drops a document of fewer than two sentences."
    title = f"{name}: {config.strategy} selects {len(gaps.selected)} of {len(gaps.sentences)}"
    table = Table(
        title=Text(printable(title), "bold"),
        caption=Text(caption, "dim"),
        title_justify="left",
        caption_justify="left",
        box=None,
        expand=True,
    )
    table.add_column("", justify="right")
    table.add_column("Score", justify="right")
    table.add_column("Gap")
    table.add_column("Sentence", overflow="fold", ratio=1)
    roles = dict.fromkeys(gaps.selected, "masked") | dict.fromkeys(gaps.visible, "visible")
    scores = independent_scores(gaps.sentences, config)
    for index, (sentence, score) in enumerate(zip(gaps.sentences, scores, strict=True)):
        role = roles.get(index, "")
        style = {"masked": "green", "visible": "cyan"}.get(role)
        table.add_row(
            str(index), f"{100 * score:.1f}", role, Text(printable(sentence)), style=style
        )
    return table
