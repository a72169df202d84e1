"""PEGASUS's examples in token ids: their special tokens, their gaps and their masked words."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pegasus_gsg.gaps import (
    GapConfig,
    all_sentences,
    count_gaps,
    cut_sentences,
    draw_gaps,
    fingerprint,
    generator,
    highest,
    read_sentences,
)
from sumlab.base.errors import InputError
from sumlab.nn.batch import Features
from sumlab.text.tokenizer import Subwords
from sumlab.training.objective import name_of_extra

# The shares of chosen words that become a mask or a random token. The rest stay as they are.
_MASKED, _REPLACED = 0.8, 0.1


class Pretraining:
    """Pretraining examples in token ids: what is stored once, and what each epoch draws from it."""

    def __init__(
        self, config: GapConfig, tokenizer: Subwords, framing: "Framing", source_length: int
    ) -> None:
        self._framing = framing
        self._config = config
        self._source_length = source_length
        self._masker = WordMasker(tokenizer, config) if config.mlm_ratio else None
        self._is_random = config.is_random
        self._mask = np.array([tokenizer.sentence_mask_id], np.int32)
        self._sharers: tuple[Sequence[GapConfig], list[_Extras]] = ((), [])

    def featurize(self, text: str) -> Features | None:
        """Splits, scores and tokenizes. If no setting is random, it selects the gaps too."""
        config = self._config
        sentences = read_sentences(text, config)
        if (stored := self._encode(sentences)) is None:
            return None
        stored["priorities"] = config.selector.rank(sentences, config)
        return self._completed(stored | {"fingerprint": fingerprint(sentences)})

    def featurize_shared(self, text: str, configs: Sequence[GapConfig]) -> Features | None:
        """Splits and tokenizes once, and ranks the sentences once for each way of ranking."""
        if self._sharers[0] is not configs:  # Naming the extras is slow.
            self._sharers = configs, list(map(_Extras.of, configs))
        whole = all_sentences(text, self._config)
        cuts = [cut_sentences(whole, config) for config in configs]
        if (stored := self._encode(max(cuts, key=len))) is None:
            return None
        for sentences, extras in zip(cuts, self._sharers[1], strict=True):
            if extras.cut not in stored:
                stored[extras.cut] = np.array([len(sentences), *fingerprint(sentences)], np.uint32)
            if extras.ranking and extras.ranking not in stored:
                stored[extras.ranking] = extras.config.selector.rank(sentences, extras.config)
        return stored

    def from_shared(self, stored: Features) -> Features:
        config, extras = self._config, self._own_extras
        count = int(stored[extras.cut][0])
        if extras.ranking:
            priorities = stored[extras.ranking]
        else:
            priorities = config.selector.rank([""] * count, config)
        own = {
            "tokens": stored["tokens"],
            "sentence_lengths": stored["sentence_lengths"][:count],
            "priorities": priorities,
            "fingerprint": stored[extras.cut][1:],
        }
        return self._completed(own)

    @functools.cached_property
    def _own_extras(self) -> "_Extras":
        return _Extras.of(self._config)

    def _encode(self, sentences: Sequence[str]) -> Features | None:
        pieces = self._framing.encode_source(sentences)
        if len(sentences) < self._config.fewest_sentences or not any(pieces):
            return None
        return {
            "tokens": np.fromiter(itertools.chain.from_iterable(pieces), np.int32),
            "sentence_lengths": np.array([len(ids) for ids in pieces], np.int32),
        }

    def _completed(self, stored: Features) -> Features:
        """The example itself or, if each epoch draws it anew, the most that a draw can give."""
        if not self._is_random:
            return self.draw(stored, seed=0, epoch=0)
        config, lengths = self._config, stored["sentence_lengths"].tolist()
        count = count_gaps(len(stored["priorities"]), config.ratio, config)
        source_frame, target_frame = self._framing.lengths
        return stored | {
            "source_length": [source_frame + sum(lengths) + lengths.count(0)],
            "target_length": [target_frame + sum(sorted(lengths, reverse=True)[:count])],
        }

    def draw(self, stored: Features, seed: int, epoch: int) -> Features:
        config = self._config
        if self._is_random:
            random = generator(stored["fingerprint"], seed, epoch)
            selected, visible = draw_gaps(stored["priorities"], config, random)
        else:  # Seeding a generator is slow.
            selected, visible = highest(stored["priorities"], config.ratio, config), ()
        # This runs for every example of every batch, so it cuts arrays and copies each token once.
        tokens, start = stored["tokens"], 0
        ends = list(itertools.accumulate(stored["sentence_lengths"].tolist(), initial=0))
        read: list[np.ndarray] = []
        gaps = [tokens[ends[index] : ends[index + 1]] for index in selected]
        for index in selected:
            if index not in visible:
                read += (tokens[start : ends[index]], self._mask)
                start = ends[index + 1]
        source = self._framing.source([*read, tokens[start : ends[-1]]])
        target = self._framing.target(gaps) if selected else tokens[:0]
        if self._masker is None:
            return {"source": source, "target": target}

        # Only tokens within the source limit are masked, or a long document might show no mask.
        read_S = source[: self._source_length]
        corrupted_S, positions = self._masker.mask(read_S, random, self._framing.source_start)
        masked, read_S[:] = read_S[positions], corrupted_S
        return {"source": source, "target": target, "masked_position": positions, "masked": masked}


class _Extras(NamedTuple):
    """The names under which a prepared corpus holds a config's cut and ranking."""

    cut: str  # The number of sentences that are read, and then their fingerprint.
    ranking: str | None
    config: GapConfig  # With so high a ratio that its ranking serves every other.

    @classmethod
    def of(cls, config: GapConfig) -> "_Extras":
        cut, *ranking = map(name_of_extra, config.extras())
        return cls(cut, next(iter(ranking), None), dataclasses.replace(config, ratio=1 - 1e-7))


class WordMasker:
    """BERT's masked language model as the encoder's objective (Zhang et al. 2020, section 3.2)."""

    def __init__(self, tokenizer: Subwords, config: GapConfig) -> None:
        self._config = config
        self._mask_id = tokenizer.word_mask_id
        self._ordinary_ids = tokenizer.ordinary_ids
        self._ordinary_V = tokenizer.byte_lengths > 0
        self._starts_V = tokenizer.starts_word | (not config.mlm_whole_words)

    def mask(
        self, source_S: np.ndarray, random: np.random.Generator, start: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Corrupts max(1, floor(ratio × n)) of n words; returns the source and their positions.

        What comes before `start` is left alone.
        """
        positions = start + self._ordinary_V.take(source_S[start:]).nonzero()[0]
        if not len(positions):
            return source_S, positions
        # Whatever follows a special token starts a word too.
        starts = self._starts_V.take(source_S[positions])
        starts[0] = True
        starts[1:] |= positions[1:] - positions[:-1] > 1
        word_of = starts.cumsum() - 1
        words = int(word_of[-1]) + 1
        count = max(1, math.floor(round(words * self._config.mlm_ratio, 9)))
        chosen = random.permutation(words)[word_of] < count
        positions, fate = positions[chosen], random.random(words)[word_of[chosen]]

        corrupted_S = source_S.copy()
        others = self._ordinary_ids[random.integers(len(self._ordinary_ids), size=len(positions))]
        others[fate < _MASKED] = self._mask_id
        changed = fate < _MASKED + _REPLACED
        corrupted_S[positions[changed]] = others[changed]
        return corrupted_S, positions


class Framing:
    """Surrounds a text's ids with special tokens and, in a source, with the model's prefix."""

    def __init__(self, tokenizer: Subwords, source_prefix: str) -> None:
        self._tokenizer = tokenizer
        self._prefix = source_prefix
        self._opening = np.array(
            [*tokenizer.prefix_ids, *tokenizer.encode(source_prefix)], np.int32
        )
        self._target_opening = np.array(tokenizer.prefix_ids, np.int32)
        self._end = np.array([tokenizer.end_id], np.int32)
        self.source_start = len(self._opening)  # Where a source's own ids begin.
        self.lengths = len(self.source([])), len(self.target([]))  # Without any text.

    def encode_source(self, parts: Sequence[str]) -> list[list[int]]:
        """The ids of each part, as they are when the parts follow the prefix."""
        if not self._prefix:
            return self._tokenizer.encode_sentences(parts)
        return self._tokenizer.encode_sentences([self._prefix, *parts])[1:]

    def source(self, parts: Iterable[ArrayLike]) -> np.ndarray:
        return np.concatenate([self._opening, *parts, self._end])

    def target(self, parts: Iterable[ArrayLike]) -> np.ndarray:
        return np.concatenate([self._target_opening, *parts, self._end])

    def check_length(self, name: str, length: int | None) -> None:
        if self._prefix and length and length <= len(self.source([])):
            raise InputError(
                f"The prefix {self._prefix!r} leaves no room for a document in {length} tokens. "
                f"Raise {name}."
            )
