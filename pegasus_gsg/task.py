"""Features and loss of PEGASUS, for pretraining and fine-tuning alike.

Fine-tuning reads a document and writes its reference. Pretraining makes both source and target from
the document alone, by gap sentences, masked words or both.
"""

import dataclasses
import functools
import itertools
import logging
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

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
from pegasus_gsg.system import PegasusSystem
from pegasus_gsg.transformer import Transformer
from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab.nn.layers import length_mask
from sumlab.nn.output import OutputLayer, for_few_rows, sum_over_positions
from sumlab.nn.weights import Weights
from sumlab.text.sentences import split_sentences
from sumlab.text.tokenizer import Subwords
from sumlab.training.objective import name_of_extra
from sumlab.training.task import Losses, Task

logger = logging.getLogger("sumlab.pegasus")

# The shares of chosen words that become a mask or a random token. The rest stay as they are.
_MASKED, _REPLACED = 0.8, 0.1


class PegasusTask(Task):
    def __init__(self, system: PegasusSystem, tokenizer: Subwords) -> None:
        self._system = system
        self._tokenizer = tokenizer
        gaps, source_length = system.gaps, system.training.source_length
        self._framing = _Framing(tokenizer, system.model.source_prefix)
        self._framing.check_length("training.source_length", source_length)
        self._framing.check_length("search.source_length", system.search.source_length)
        self._objective = gaps and _Objective(gaps, tokenizer, self._framing, source_length)
        self._mlm_ratio = gaps.mlm_ratio if gaps else 0
        self._encoder_only = bool(gaps and gaps.strategy == "none")
        if gaps:
            self.is_random = gaps.is_random
            self.needs = "a document" + ("" if self._encoder_only else " of two or more sentences")

    def init(self, rngs: nnx.Rngs) -> Transformer:
        return Transformer(self._system.model, self._tokenizer.size, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        gaps, prefix = self._system.gaps, self._system.model.source_prefix
        settings: dict[str, Any] = {"gaps": keyed_values(gaps), **gaps.own_code()} if gaps else {}
        return settings | ({"source_prefix": prefix} if prefix else {})

    def featurize(self, example: Example) -> Features | None:
        if self._objective:
            return self._objective.featurize(example.text)
        source, ids = self._source(example), self._tokenizer.encode(example.reference)
        return {"source": source, "target": self._framing.target([ids])} if source and ids else None

    def featurize_shared(self, example: Example, objectives: Sequence[Any]) -> Features | None:
        if self._objective:
            return self._objective.featurize_shared(example.text, objectives)
        return self.featurize(example)

    def from_shared(self, stored: Features) -> Features:
        return self._objective.from_shared(stored) if self._objective else stored

    def draw(self, features: Features, seed: int, epoch: int) -> Features:
        if self._objective and self.is_random:
            return self._objective.draw(features, seed, epoch)
        return features

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        batch = super().collate(rows, shape)
        if self._system.keep_source_end:
            batch["source"][batch["source_length"] == shape.source_length, -1] = (
                self._tokenizer.end_id
            )
        if self._mlm_ratio:
            # Whole words can run to several tokens. The rare ones beyond this get no loss.
            width = min(shape.source_length, 4 + int(2 * self._mlm_ratio * shape.source_length))
            limit = shape.source_length - self._system.keep_source_end
            read = [row["masked_position"] < limit for row in rows]
            for name in ("masked_position", "masked"):
                kept = [row[name][mask] for row, mask in zip(rows, read, strict=True)]
                batch[name], batch["masked_length"] = pad(kept, shape.rows, width)
        return batch

    def loss(self, model: Transformer, batch: Batch, key: Array | None) -> Losses:
        """With both objectives, `loss` is the mean over target and masked tokens together."""
        losses: Losses = {}
        length_B, again = batch["source_length"], self._system.training.choice.rematerialize
        encoded_BSD = model.encode(batch["source"], length_B, key, rematerialize=again)
        if not self._encoder_only:
            x_BTD = model.force(encoded_BSD, length_B, batch["target"], key, rematerialize=again)
            losses = self._target_losses(model, x_BTD, encoded_BSD, batch)
        if self._mlm_ratio:
            masked_BKD = jnp.take_along_axis(encoded_BSD, batch["masked_position"][..., None], 1)
            mlm = self._cross_entropy(model, masked_BKD, batch["masked"], batch["masked_length"])
            both = jax.tree.map(jnp.add, losses.get("loss", (0, 0)), mlm["loss"])
            losses |= {"loss": both, "mlm": mlm["nll"]}
        return losses

    def finish(self, weights: Weights) -> Weights:
        """Masked words alone train no decoder, so it starts as the encoder, as in the paper."""
        if not self._encoder_only:
            return weights
        # The decoder keeps its relative positions, or the user's, which only look back.
        # With init="copying" it also keeps its last norm, whose signs that start relies on.
        own = "_relative|_positions" + "|_norm" * (self._system.model.init == "copying")
        twins = {name: re.sub(f"^decoder(?!{own})", "encoder", name) for name in weights}
        return {name: weights.get(twins[name], value) for name, value in weights.items()}

    def summarizer(self, model: Transformer) -> Summarizer:
        return self._search(model)

    def _search(self, model: Transformer, **more: Any) -> Summarizer:
        if self._encoder_only:
            logger.warning(
                "This model was last trained on masked words alone, which teach it no writing. "
                "Fine-tune it before trusting its summaries."
            )
        if jax.default_backend() == "cpu":
            model = nnx.clone(model)
            model.decoder = for_few_rows(model.decoder)
        return BeamSummarizer(
            model,
            self._tokenizer,
            self._system.search,
            trained_source_length=self._system.training.source_length,
            encode=self._source,
            render=lambda example, ids: "\n".join(split_sentences(self._tokenizer.decode(ids))),
            **more,
        )

    def _source(self, example: Example) -> list[int]:
        [ids] = self._framing.encode_source([example.text])
        return self._framing.source([ids]) if ids else []

    def _target_losses(self, model: Any, x_BTD: Array, encoded_BSD: Array, batch: Batch) -> Losses:
        return self._cross_entropy(model, x_BTD, batch["target"], batch["target_length"])

    def _cross_entropy(
        self, model: Transformer, x_BTD: Array, gold_BT: Array, length_B: Array, **more: Array
    ) -> Losses:
        mask_BT = length_mask(length_B, gold_BT.shape[1])
        inputs = {"x": x_BTD, "gold": gold_BT, **more}
        sums = sum_over_positions(self._measure, model.output_layer, inputs, mask_BT.astype(float))
        bytes_BT = jnp.asarray(self._tokenizer.byte_lengths, jnp.int32)[gold_BT]
        return {
            "loss": (sums["loss"], mask_BT.sum()),
            "nll": (sums["nll"], mask_BT.sum()),
            # Unlike a loss per token, this compares across vocabularies.
            "bits_per_byte": (sums["nll"] / math.log(2), bytes_BT.sum(where=mask_BT)),
        }

    def _measure(self, output_layer: OutputLayer, inputs: dict[str, Array]) -> dict[str, Array]:
        logits = output_layer(inputs["x"])
        normalizer = jax.nn.logsumexp(logits, -1)
        gold = jnp.take_along_axis(logits, inputs["gold"][..., None], -1)[..., 0]
        # The smoothed target is (1 - ε) on the gold token plus ε / V on every token.
        smoothing = self._system.label_smoothing
        smoothed = (1 - smoothing) * gold + smoothing * logits.mean(-1)
        return {"loss": normalizer - smoothed, "nll": normalizer - gold}


class _Objective:
    """Pretraining examples in token ids: what is stored once, and what each epoch draws from it."""

    def __init__(
        self, config: GapConfig, tokenizer: Subwords, framing: "_Framing", source_length: int
    ) -> None:
        self._framing = framing
        self._config = config
        self._tokenizer = tokenizer
        self._source_length = source_length
        self._masker = WordMasker(tokenizer, config) if config.mlm_ratio else None
        self._is_random = config.is_random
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
        source_frame, target_frame = len(self._framing.source([])), len(self._framing.target([]))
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
        tokens, hidden = stored["tokens"].tolist(), set(selected) - set(visible)
        ends = itertools.accumulate(stored["sentence_lengths"].tolist(), initial=0)
        pieces = [tokens[start:end] for start, end in itertools.pairwise(ends)]
        mask = [self._tokenizer.sentence_mask_id]
        source = self._framing.source(mask if i in hidden else x for i, x in enumerate(pieces))
        target = self._framing.target(pieces[index] for index in selected) if selected else []
        if self._masker is None:
            return {"source": source, "target": target}

        # Only tokens within the source limit are masked, or a long document might show no mask.
        read_S = np.array(source[: self._source_length])
        corrupted_S, positions = self._masker.mask(read_S, random, self._framing.source_start)
        return {
            "source": corrupted_S.tolist() + source[self._source_length :],
            "target": target,
            "masked_position": positions,
            "masked": read_S[positions],
        }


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


class _Framing:
    """Surrounds a text's ids with special tokens and, in a source, with the model's prefix."""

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
