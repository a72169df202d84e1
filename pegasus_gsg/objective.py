"""Pretraining examples in token ids: what is stored once, and what each epoch draws from it."""

import itertools

import numpy as np

from pegasus_gsg import gaps
from pegasus_gsg.framing import Framing
from pegasus_gsg.gap_config import GapConfig
from pegasus_gsg.masked_words import WordMasker
from sumlab.text.tokenizer import Subwords
from sumlab.training.batch import Features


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
