"""The usual rules by which data sizes a recipe.

A rule takes a stage and the `Profile` of its data, and returns settings for that stage.
`sumlab.runs.sizing` applies them.
"""

import math
from collections.abc import Collection
from typing import Any

from sumlab.data import known
from sumlab.data.derived import is_generated
from sumlab.decoding.config import SearchConfig
from sumlab.runs.sizing import Profile, adjusted
from sumlab.runs.stage import Rule
from sumlab.runs.train import Train
from sumlab.runs.vocab import Vocab
from sumlab.text.vocab import VocabConfig

COVERED = 0.95  # The share of texts that a limit should leave whole.
_FEWEST_IDS = 300
# With fewer examples, a model that starts from random weights overfits before it writes well.
ENOUGH_EXAMPLES = 10_000


def where_untuned(rule: Rule, scale: str, data: str, tuned_on: Collection[str] = ()) -> Rule | None:
    """`rule`, or None where the recipe's own sizes are right for the data.

    They are right at `paper` and `test` scale, at `demo` scale on generated text, and at `cpu`
    scale on the public datasets that they were `tuned_on`.
    """
    if scale == "cpu":
        return None if known.identify(data) in tuned_on else rule
    return rule if scale == "demo" and not is_generated(data) else None


def sized_vocab(
    config: VocabConfig, scale: str, data: str, tuned_on: Collection[str] = ()
) -> Vocab:
    """A vocabulary stage whose size follows the data, except where the recipe was tuned on it."""
    return Vocab(config=config, data=data, rule=where_untuned(vocabulary, scale, data, tuned_on))


def rounded(length: float, multiple: int = 8) -> int:
    """Rounds up, so that similar data gets the same array shapes."""
    return multiple * max(1, math.ceil(length / multiple))


def lengths(stage: Train, profile: Profile) -> dict[str, Any]:
    """Limits that leave most texts whole, within the recipe's own.

    What the target does not need goes to the source, whose tokens cost less. The model's cost plays
    no part, so that the rows of a sweep over models read the same text.
    """
    if not profile.target:
        return source_length(stage, profile)
    own = stage.config.training
    target = min(own.target_length, rounded(profile.target.quantile(COVERED)))
    target = adjusted(stage, {"training.target_length": target}).config.training.target_length
    room = own.source_length + own.target_length - target
    return {
        "training.source_length": min(room, rounded(profile.source.quantile(COVERED))),
        "training.target_length": target,
        **search_lengths(stage, profile, target),
    }


def source_length(stage: Train, profile: Profile) -> dict[str, Any]:
    """Limits only the source, for a training whose targets are not the references."""
    needed = rounded(profile.source.quantile(COVERED))
    return {"training.source_length": min(stage.config.training.source_length, needed)}


def search_lengths(stage: Train, profile: Profile, target_length: int) -> dict[str, Any]:
    """Summaries no shorter than the shortest tenth of the references, and as long as most."""
    if not isinstance(search := stage.config.search, SearchConfig):
        return {}
    longest = min(search.max_length, rounded(profile.target.quantile(0.99)))
    return {
        "search.min_length": max(0, min(profile.target.quantile(0.1) - 1, target_length // 2)),
        "search.max_length": max(longest, target_length),
    }


def vocabulary(stage: Vocab, profile: Profile) -> dict[str, Any]:
    """A size that grows with the square root of the text's length, up to the recipe's own.

    The number of words that are common in a text grows in about that way.
    """
    size = max(_FEWEST_IDS, rounded(4 * math.sqrt(profile.words), 100))
    if stage.config.kind == "word":
        size = min(size, rounded(profile.distinct_words))
    return {"size": min(size, stage.config.size)}
