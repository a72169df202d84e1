"""Summaries from the pointer-generator, and the attention and p_gen behind each of their words."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.config import PointerGeneratorSystem
from pgen_jax.mixture import ExtendedVocab, first_positions, next_word
from pgen_jax.model import PointerGenerator, TeacherForced
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer
from sumlab.decoding.copying import Copying
from sumlab.decoding.search import mean_p_gen
from sumlab.decoding.summarizer import Span, Trace
from sumlab.nn.batch import Batch, pad
from sumlab.runtime.layout import fetch
from sumlab.text.detokenize import detokenize
from sumlab.text.sentences import CLOSERS, STOPS
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import token_spans, tokenize

_UNSPELLED = (WordTokenizer.pad_id, WordTokenizer.start_id)  # These ids print nothing.
_LONGER = 4  # A spelling can be this much longer than its token, as "-LRB-" is than "(".
_LINE_ENDINGS = frozenset([*STOPS, "...", *CLOSERS]) - {"]", "}"}
_HAN_OR_KANA = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


class PointerGeneratorDecoder(nnx.Module):
    """The model as a `StepDecoder`, which is what the beam search drives."""

    def __init__(self, model: PointerGenerator, *, initial_attention: bool = False) -> None:
        self.model = model
        self.initial_attention = initial_attention

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[Any, Any]:
        memory, state = self.model.encode(batch["source"], batch["source_length"])
        if self.initial_attention:
            state, _ = self.model.attend(memory, state)
        state = jax.tree.map(lambda x: jnp.repeat(x, hypotheses, axis=1), state)
        p_gen_BN = jnp.ones(state.coverage_BNS.shape[:2])
        return (memory, first_positions(memory.source_BS)), (state, p_gen_BN)

    def step(self, memory: Any, state: Any, token_BN: Array, position: Array) -> tuple[Array, Any]:
        word, state = self.step_copying(memory, state, token_BN, position)
        return word.log_probs(), state

    def step_copying(
        self, memory: Any, state: Any, token_BN: Array, position: Array
    ) -> tuple[Copying, Any]:
        (encoded, first_BS), (state, p_gen_BN) = memory, state
        state, step = self.model.advance(encoded, state, self.model.embed(token_BN))
        hidden_BND, gate_BN = self.model.read(encoded, step)
        logits_BNV = self.model.output_layer(hidden_BND)
        word = next_word(logits_BNV, gate_BN, step.log_attention, encoded.source_BS, first_BS)
        return word, (state, p_gen_BN if gate_BN is None else nnx.sigmoid(gate_BN))

    def last_p_gen(self, state: Any) -> Array:
        return state[1]

    def replay(self, batch: Batch, tokens_BT: Array) -> TeacherForced:
        """The steps that wrote these tokens. This is cheap, since it skips the output layer."""
        (memory, _), (state, _) = self.start(batch, 1, tokens_BT.shape[1])
        return self.model.force(memory, state, tokens_BT)

    def attention_along(self, batch: Batch, target_BT: Array) -> tuple[Array, Array | None]:
        forced = self.replay(batch, target_BT)
        return forced.attention_BTS, None if self.model.switch is None else forced.p_gen_BT


class PointerSummarizer(BeamSummarizer):
    """The beam search over each article's extended vocabulary. It is also a `Tracer`."""

    def __init__(
        self,
        decoder: PointerGeneratorDecoder,
        tokenizer: WordTokenizer,
        system: PointerGeneratorSystem,
        **options: Any,  # For `BeamSummarizer`.
    ) -> None:
        self._tokenizer = tokenizer
        self._copies = copies = system.model.pointer
        super().__init__(
            decoder,
            tokenizer,
            system.search,
            trained_source_length=system.training.source_length,
            encode=lambda example: self._vocab(example).source,
            render=self._spell,
            p_gen=mean_p_gen if copies else None,
            encode_phrase=self._phrase_ids if copies else None,
            encode_summary=self._summary_ids,
            **options,
        )
        self.open_module = lambda: nnx.clone(decoder.model)

    def trace(self, examples: Sequence[Example]) -> Iterator[Trace]:
        """Searches again, since a summary's text does not always give back its tokens."""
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
            batch = self._layout.place_rows(batch)
            attention_BTS, p_gen_BT = fetch(_attention_and_p_gen(self._decoder, batch))
            for row, (example, ids) in enumerate(zip(group, outputs, strict=True)):
                text = self._spell(example, ids)
                words = self._vocab(example).decode(ids)
                steps = [step for step, id_ in enumerate(ids) if id_ not in _UNSPELLED]
                spans = [span[1:] for span in token_spans(example.text, self._tokenizer.version)]
                yield Trace(
                    text=text,
                    words=locate(words, text),
                    source=spans[: length_B[row]],
                    attention_TS=attention_BTS[row, steps, : length_B[row]],
                    p_gen_T=p_gen_BT[row, steps],
                )

    def _vocab(self, example: Example) -> ExtendedVocab:
        return ExtendedVocab(self._tokenizer, example.text)

    def _phrase_ids(self, example: Example, phrase: str) -> list[int]:
        return self._vocab(example).encode(self._tokenizer.split(phrase))

    def _summary_ids(self, example: Example, summary: str) -> list[int]:
        vocab = ExtendedVocab(self._tokenizer, example.text if self._copies else "")
        return vocab.encode(summary_words(summary, self._tokenizer))

    def _spell(self, example: Example, ids: list[int]) -> str:
        return detokenize(self._vocab(example).decode(ids), example.text, self._tokenizer.version)


@jax.jit
def _attention_and_p_gen(decoder: PointerGeneratorDecoder, batch: Batch) -> tuple[Array, Array]:
    forced = decoder.replay(batch, batch["target"])
    return forced.attention_BTS, forced.p_gen_BT


def summary_words(summary: str, tokenizer: WordTokenizer) -> list[str]:
    """The model sees no line breaks, so a line with no closing mark gets a full stop there."""
    words: list[str] = []
    for line in filter(None, map(tokenizer.split, summary.splitlines())):
        if words and words[-1] not in _LINE_ENDINGS:
            words.append("。" if _HAN_OR_KANA.match(words[-1][-1]) else ".")
        words += line
    return words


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
            # An abbreviation's full stop can also end the sentence.
            if token == "." and text[:position].endswith("."):
                longer.setdefault(position, [*spans, (position, position)])
        readings = longer
    return readings.get(len(text), [(0, 0)] * len(tokens))


def _spells(piece: str, token: str) -> bool:
    return piece.upper() == token.upper() or (piece == piece.strip() and tokenize(piece) == [token])
