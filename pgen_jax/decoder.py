"""The pointer-generator as a StepDecoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.extended_vocab import ExtendedVocab
from pgen_jax.mixture import all_log_probs, first_positions
from pgen_jax.model import Memory, PointerGenerator, State
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer
from sumlab.decoding.search import Hypothesis
from sumlab.decoding.summarizer import Span, Trace
from sumlab.nn.batch import Batch, pad
from sumlab.runtime.layout import fetch
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import token_spans, tokenize


class PointerGeneratorDecoder(nnx.Module):
    def __init__(self, model: PointerGenerator, *, initial_attention: bool = False) -> None:
        self.model = model
        self.initial_attention = initial_attention

    def encode(self, batch: Batch) -> tuple[Memory, State]:
        return self.model.encode(batch["source"], batch["source_length"])

    def start(
        self, batch: Batch, hypotheses: int, max_length: int
    ) -> tuple[tuple[Memory, Array], State]:
        memory, state = self.encode(batch)
        if self.initial_attention:
            state, _ = self.model.attend(memory, state)
        state = jax.tree.map(lambda x: jnp.repeat(x, hypotheses, axis=1), state)
        return (memory, first_positions(memory.source_BS)), state

    def step(
        self, memory: tuple[Memory, Array], state: State, token_BN: Array, position: Array
    ) -> tuple[Array, State]:
        encoded, first_BS = memory
        state, trace = self.model.advance(encoded, state, self.model.embed(token_BN))
        hidden_BND, gate_BN = self.model.read(encoded, trace)
        logits_BNV = self.model.output_layer(hidden_BND)
        log_prob_BNV = all_log_probs(
            logits_BNV, gate_BN, trace.log_attention, encoded.source_BS, first_BS
        )
        return log_prob_BNV, state


@jax.jit
def mean_p_gen(decoder: PointerGeneratorDecoder, batch: Batch, output: Hypothesis) -> Array:
    """Over the steps that wrote each output. Replaying them needs no output layer, so is cheap."""
    (memory, _), state = decoder.start(batch, 1, output.tokens_BT.shape[1])
    (_, gate_BT), _ = decoder.model.follow(memory, state, output.tokens_BT)
    assert gate_BT is not None
    return jax.nn.sigmoid(gate_BT).mean(axis=1, where=output.taken_BT)


# § The attention and p_gen behind each word of a summary.

_UNSPELLED = (WordTokenizer.pad_id, WordTokenizer.start_id)
_LONGER = 4  # By so much can a spelling exceed its token, as -LRB- does "(".


class TracingSummarizer(BeamSummarizer):
    """A `Tracer`. It searches anew, since a text does not always give back its tokens."""

    def __init__(
        self, decoder: PointerGeneratorDecoder, tokenizer: WordTokenizer, *args: Any, **named: Any
    ) -> None:
        super().__init__(decoder, tokenizer, *args, **named)
        self._tokenizer = tokenizer

    def trace(self, examples: Sequence[Example]) -> Iterator[Trace]:
        rows = self._layout.rows(self._config.batch_size)
        requests = [self._request(example) for example in examples]
        encoded = [request.source for request in requests]
        written = [found.tokens if found else [] for found in self._find(requests, rows)]
        width = max(map(len, encoded), default=0)  # One shape, to compile once.
        for start in range(0, len(examples), rows):
            group, sources = examples[start : start + rows], encoded[start : start + rows]
            outputs = written[start : start + rows]
            source_BS, length_B = pad(sources + sources[-1:] * (rows - len(sources)), rows, width)
            target_BT, _ = pad(outputs, rows, self._config.max_length)
            batch = {"source": source_BS, "source_length": length_B, "target": target_BT}
            attention_BTS, p_gen_BT = fetch(_replay(self._decoder, self._layout.place_rows(batch)))
            for row, (example, ids) in enumerate(zip(group, outputs, strict=True)):
                text = self._render(example, ids)
                words = ExtendedVocab(self._tokenizer, example.text).decode(ids)
                steps = [step for step, id_ in enumerate(ids) if id_ not in _UNSPELLED]
                spans = [span[1:] for span in token_spans(example.text, self._tokenizer.version)]
                yield Trace(
                    text=text,
                    words=locate(words, text),
                    source=spans[: length_B[row]],
                    attention_TS=attention_BTS[row, steps, : length_B[row]],
                    p_gen_T=p_gen_BT[row, steps],
                )


@jax.jit
def _replay(decoder: PointerGeneratorDecoder, batch: Batch) -> tuple[Array, Array]:
    target_BT = jnp.asarray(batch["target"])
    (memory, _), state = decoder.start(batch, 1, target_BT.shape[1])
    (_, gate_BT), log_BTS = decoder.model.follow(memory, state, target_BT)
    p_gen_BT = jnp.ones(target_BT.shape) if gate_BT is None else jax.nn.sigmoid(gate_BT)
    return jnp.exp(log_BTS), p_gen_BT


def locate(tokens: Sequence[str], text: str) -> list[Span]:
    """Where `text`, which `detokenize` made of `tokens`, spells each of them."""
    # A spelling's end can be in doubt ("U.S" or "U.S."), so every reading is kept until it fails.
    readings: dict[int, list[Span]] = {0: []}
    for token in tokens:
        longer: dict[int, list[Span]] = {}
        for position, spans in readings.items():
            start = len(text) - len(text[position:].lstrip())
            for end in range(min(start + len(token) + _LONGER, len(text)), start, -1):
                if _spells(text[start:end], token):
                    longer.setdefault(end, [*spans, (start, end)])
            if token == "." and text[:position].endswith("."):  # An abbreviation's serves as both.
                longer.setdefault(position, [*spans, (position, position)])
        readings = longer
    return readings.get(len(text), [(0, 0)] * len(tokens))


def _spells(piece: str, token: str) -> bool:
    return piece.upper() == token.upper() or (piece == piece.strip() and tokenize(piece) == [token])
