"""Pretraining examples in token ids: what is stored once, and what each epoch draws from it."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from pegasus_gsg import gaps
from pegasus_gsg.gap_config import GapConfig
from sumlab.base.errors import InputError
from sumlab.nn.batch import Features
from sumlab.text.tokenizer import Subwords

# § What surrounds a text's ids: special tokens and, in a source, the model's prefix.


class Framing:
    def __init__(self, tokenizer: Subwords, source_prefix: str) -> None:
        self._tokenizer = tokenizer
        self._prefix = source_prefix
        self._opening = [*tokenizer.prefix_ids, *tokenizer.encode(source_prefix)]
        self.source_start = len(self._opening)  # Where a source's own ids begin.

    def encode_source(self, parts: Sequence[str]) -> list[list[int]]:
        """The ids of each part, as they are when the parts follow the prefix."""
        if not self._prefix:
            return self._tokenizer.encode_sentences(parts)
        return self._tokenizer.encode_sentences([self._prefix, *parts])[1:]

    def source(self, parts: Iterable[Sequence[int]]) -> list[int]:
        return list(itertools.chain(self._opening, *parts, [self._tokenizer.end_id]))

    def target(self, parts: Iterable[Sequence[int]]) -> list[int]:
        return list(itertools.chain(self._tokenizer.prefix_ids, *parts, [self._tokenizer.end_id]))

    def check_length(self, name: str, length: int | None) -> None:
        if self._prefix and length and length <= len(self.source([])):
            raise InputError(
                f"The prefix {self._prefix!r} leaves no room for a document in {length} tokens. "
                f"Raise {name}."
            )


# § BERT's masked language model, as an objective for the encoder (Zhang et al. 2020, 3.2).

_MASKED, _REPLACED = 0.8, 0.1  # The remaining tenth stay as they are.


class WordMasker:
    def __init__(self, tokenizer: Subwords, config: GapConfig) -> None:
        self._config = config
        self._mask_id = tokenizer.word_mask_id
        self._ordinary_ids = tokenizer.ordinary_ids
        self._ordinary_V = np.isin(np.arange(tokenizer.size), self._ordinary_ids)
        self._starts_V = tokenizer.starts_word | (not config.mlm_whole_words)

    def mask(
        self, source_S: np.ndarray, random: np.random.Generator, start: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Corrupts max(1, floor(ratio × n)) of n words; returns the source and their positions.

        What comes before `start` is left alone.
        """
        positions = start + np.flatnonzero(self._ordinary_V[source_S[start:]])
        if not len(positions):
            return source_S, positions
        # Whatever follows a special token starts a word too.
        starts = self._starts_V[source_S[positions]] | (np.diff(positions, prepend=-2) > 1)
        word_of, words = np.cumsum(starts) - 1, int(starts.sum())
        count = max(1, math.floor(round(words * self._config.mlm_ratio, 9)))
        chosen = random.permutation(words)[word_of] < count
        positions, fate = positions[chosen], random.random(words)[word_of[chosen]]

        corrupted_S = source_S.copy()
        corrupted_S[positions] = np.select(
            [fate < _MASKED, fate < _MASKED + _REPLACED],
            [self._mask_id, random.choice(self._ordinary_ids, len(positions))],
            source_S[positions],
        )
        return corrupted_S, positions


class Objective:
    def __init__(
        self, config: GapConfig, tokenizer: Subwords, framing: Framing, source_length: int
    ) -> None:
        self._framing = framing
        self._config = config
        self._tokenizer = tokenizer
        self._source_length = source_length
        self._masker = WordMasker(tokenizer, config) if config.mlm_ratio else None

    def featurize(self, text: str) -> Features | None:
        """Splits, scores and tokenizes. With nothing left to chance, it selects too."""
        config = self._config
        sentences = gaps.read_sentences(text, config)
        pieces = self._framing.encode_source(sentences)
        # With one sentence as the gap, nothing would be left to read.
        if len(sentences) < (1 if config.strategy == "none" else 2) or not any(pieces):
            return None
        lengths = [len(ids) for ids in pieces]
        stored = {
            "tokens": np.fromiter(itertools.chain.from_iterable(pieces), np.int32),
            "sentence_lengths": np.array(lengths, np.int32),
            "priorities": gaps.rank_sentences(sentences, config),
            "fingerprint": gaps.fingerprint(sentences),
        }
        if not config.is_random:
            return self.draw(stored, seed=0, epoch=0)
        count = gaps.count_gaps(len(stored["priorities"]), config.ratio, config)
        source_frame, target_frame = len(self._framing.source([])), len(self._framing.target([]))
        return stored | {
            "source_length": [source_frame + sum(max(1, length) for length in lengths)],
            "target_length": [target_frame + sum(sorted(lengths, reverse=True)[:count])],
        }

    def draw(self, stored: Features, seed: int, epoch: int) -> Features:
        random = gaps.generator(stored["fingerprint"], seed, epoch)
        selected, visible = gaps.draw_gaps(stored["priorities"], self._config, random)
        tokens, hidden = stored["tokens"].tolist(), set(selected) - set(visible)
        ends = itertools.accumulate(stored["sentence_lengths"].tolist(), initial=0)
        pieces = [tokens[start:end] for start, end in itertools.pairwise(ends)]
        mask = [self._tokenizer.sentence_mask_id]
        source = self._framing.source(mask if i in hidden else x for i, x in enumerate(pieces))
        target = self._framing.target(pieces[index] for index in selected) if selected else []
        if self._masker is None:
            return {"source": source, "target": target}

        # Only among the tokens that will be read, or a long document might show no mask at all.
        read_S = np.array(source[: self._source_length])
        corrupted_S, positions = self._masker.mask(read_S, random, self._framing.source_start)
        return {
            "source": corrupted_S.tolist() + source[self._source_length :],
            "target": target,
            "masked_position": positions,
            "masked": read_S[positions],
        }
