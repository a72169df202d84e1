"""BERT's masked language model, as an objective for the encoder (Zhang et al. 2020, 3.2)."""

import math

import numpy as np

from pegasus_gsg.gap_config import GapConfig
from sumlab.text.tokenizer import Subwords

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
