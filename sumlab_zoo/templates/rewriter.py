"""The networks and tasks of Re3Sum and BiSET, which write a summary with a template's help."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from pgen_jax.mixture import likelihood
from pgen_jax.task import summary_words
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch, Features, Shape
from sumlab.nn.layers import LOG_ZERO, Dropout, length_mask
from sumlab.nn.output import OutputLayer, sum_over_positions
from sumlab.nn.recurrent import BiLSTM, LSTMCell, LSTMState
from sumlab.systems.models import restore
from sumlab.text.detokenize import detokenize
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.word_vocab import WordTokenizer
from sumlab.training.task import Losses
from sumlab_zoo.templates.config import BiSetSystem, Choice, Re3SumSystem, RewriterConfig
from sumlab_zoo.templates.ranking import RankingTask, RerankerTask, TemplateTask, saliency_loss
from sumlab_zoo.wrapper import Prepared, Wrapper


class Encoded(NamedTuple):
    states_BSD: Array
    mask_BS: Array
    final: list[LSTMState]  # Of each layer.

    @property
    def vector_BD(self) -> Array:
        """The last forward state and the first backward one."""
        return self.final[-1][1]


class Memory(NamedTuple):
    values_BSD: Array
    keys_BSD: Array
    mask_BS: Array


class State(NamedTuple):
    layers: list[LSTMState]
    feed_BND: Array  # The last step's output.


class Rewriter(nnx.Module):
    """The LSTM encoder and decoder of both papers, with input feeding and bilinear attention.

    It is a StepDecoder. A subclass says how a template changes what the decoder attends to.
    """

    def __init__(self, config: RewriterConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        width, dim = config.embedding_dim, config.hidden_dim
        self.config = config
        self.embedding = nnx.Embed(vocab_size, width, embedding_init=_uniform, rngs=rngs)
        self.encoder = nnx.List(
            BiLSTM(dim if layer else width, dim // 2, kernel_init=_uniform, rngs=rngs)
            for layer in range(config.layers)
        )
        self.decoder = nnx.List(
            LSTMCell(dim if layer else width + dim, dim, kernel_init=_uniform, rngs=rngs)
            for layer in range(config.layers)
        )
        self.key = nnx.Linear(dim, dim, use_bias=False, kernel_init=_uniform, rngs=rngs)
        self.combine = nnx.Linear(2 * dim, dim, use_bias=False, kernel_init=_uniform, rngs=rngs)
        self.output_kernel = (
            None if config.tied_output else nnx.Param(_uniform(rngs.params(), (dim, vocab_size)))
        )
        self.output_bias = nnx.Param(jnp.zeros(vocab_size))

    @abc.abstractmethod
    def fuse(self, article: Encoded, template: Encoded) -> tuple[Array, Array]:
        """The states that the decoder attends to, and their mask."""

    def read(self, batch: Batch, dropout: Dropout) -> tuple[Encoded, Encoded]:
        """The articles, and the K templates of each as B × K rows."""
        ids_BKR, length_BK = batch["templates"], batch["template_length"]
        return (
            self.encode(batch["source"], batch["source_length"], dropout),
            self.encode(ids_BKR.reshape(length_BK.size, -1), length_BK.reshape(-1), dropout),
        )

    def encode(self, ids_BS: Array, length_B: Array, dropout: Dropout) -> Encoded:
        x_BSD, mask_BS, final = self._embed(ids_BS), length_mask(length_B, ids_BS.shape[1]), []
        for index, layer in enumerate(self.encoder):
            x_BSD, state = layer(dropout(x_BSD) if index else x_BSD, mask_BS)
            final.append(state)
        return Encoded(x_BSD, mask_BS, final)

    def force(
        self, article: Encoded, templates: Encoded, target_BT: Array, dropout: Dropout
    ) -> Array:
        """The output layer's input along the targets, with each row's first template."""
        memory, state = self._prepare(article, templates, 1)
        input_BT = jnp.roll(target_BT, 1, axis=1).at[:, 0].set(WordTokenizer.start_id)
        embedded_TB1D = self._embed(input_BT.T[..., None])
        shape = (len(embedded_TB1D), self.config.layers, *state.feed_BND.shape)
        keep = dropout(jnp.ones(shape, embedded_TB1D.dtype))

        def step(state: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
            state = self._advance(memory, state, *inputs)
            return state, state.feed_BND[:, 0]

        return jax.lax.scan(step, state, (embedded_TB1D, keep))[1].swapaxes(0, 1)

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[Memory, State]:
        return self._prepare(*self.read(batch, Dropout()), hypotheses)

    def step(
        self, memory: Memory, state: State, token_BN: Array, position: Array
    ) -> tuple[Array, State]:
        state = self._advance(memory, state, self._embed(token_BN), [1] * self.config.layers)
        return jax.nn.log_softmax(self.output_layer(state.feed_BND)), state

    def attention_along(self, batch: Batch, target_BT: Array) -> tuple[Array, None]:
        """The article's positions come first, and any of the template's follow."""
        memory, state = self.start(batch, 1, target_BT.shape[1])
        input_BT = jnp.roll(target_BT, 1, axis=1).at[:, 0].set(WordTokenizer.start_id)

        def step(state: State, embedded_B1D: Array) -> tuple[State, Array]:
            state = self._advance(memory, state, embedded_B1D, [1] * self.config.layers)
            return state, self._attend(memory, state.layers[-1][1])[:, 0]

        return jax.lax.scan(step, state, self._embed(input_BT.T[..., None]))[1].swapaxes(0, 1), None

    @property
    def output_layer(self) -> OutputLayer:
        if self.output_kernel is None:
            return OutputLayer(self.embedding.embedding[...], self.output_bias[...], True)
        return OutputLayer(self.output_kernel[...], self.output_bias[...])

    def _embed(self, ids: Array) -> Array:
        embedded = self.embedding(ids).astype(self.embedding.embedding.dtype)
        return embedded * self.config.embedding_dim**0.5 if self.config.scaled else embedded

    def _tempered(self, products: Array) -> Array:
        return products * self.config.hidden_dim**-0.5 if self.config.scaled else products

    def _prepare(
        self, article: Encoded, templates: Encoded, hypotheses: int
    ) -> tuple[Memory, State]:
        each = len(templates.mask_BS) // len(article.mask_BS)
        values_BSD, mask_BS = self.fuse(article, jax.tree.map(lambda x: x[::each], templates))
        state = State(article.final, jnp.zeros_like(article.vector_BD))
        state = jax.tree.map(lambda x: jnp.repeat(x[:, None], hypotheses, 1), state)
        return Memory(values_BSD, self.key(values_BSD), mask_BS), state

    def _advance(self, memory: Memory, state: State, embedded_BND: Array, keep: Any) -> State:
        """`keep` is a dropout mask for each layer's output. The last applies after attention."""
        x_BND, layers = jnp.concatenate([embedded_BND, state.feed_BND], -1), []
        for index, (cell, before) in enumerate(zip(self.decoder, state.layers, strict=True)):
            layers.append(cell(before, x_BND * keep[index - 1] if index else x_BND))
            x_BND = layers[-1][1]
        context_BND = self._attend(memory, x_BND).astype(x_BND.dtype) @ memory.values_BSD
        output_BND = jnp.tanh(self.combine(jnp.concatenate([context_BND, x_BND], -1)))
        return State(layers, output_BND * keep[-1])

    def _attend(self, memory: Memory, x_BND: Array) -> Array:
        logits_BNS = self._tempered((x_BND @ memory.keys_BSD.swapaxes(1, 2)).astype(jnp.float32))
        return jax.nn.softmax(jnp.where(memory.mask_BS[:, None], logits_BNS, LOG_ZERO))


class Re3Sum(Rewriter):
    """The decoder attends to the words of both. Saliency is σ(h_r W h_x + b)."""

    def __init__(self, config: RewriterConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, vocab_size, rngs=rngs)
        self.saliency_kernel = nnx.Param(_uniform(rngs.params(), (config.hidden_dim,) * 2))
        self.saliency_bias = nnx.Param(jnp.zeros(1))

    def fuse(self, article: Encoded, template: Encoded) -> tuple[Array, Array]:
        return (
            jnp.concatenate([article.states_BSD, template.states_BSD], 1),
            jnp.concatenate([article.mask_BS, template.mask_BS], 1),
        )

    def saliency(self, batch: Batch) -> Array:
        """The logit of each candidate, [B, K]."""
        return self.compare(*self.read(batch, Dropout()))

    def compare(self, article: Encoded, templates: Encoded) -> Array:
        query_BD = article.vector_BD @ self.saliency_kernel[...].T
        template_BKD = templates.vector_BD.reshape(len(query_BD), -1, query_BD.shape[1])
        logits_BK = (template_BKD * query_BD[:, None]).sum(-1, dtype=jnp.float32)
        return logits_BK + self.saliency_bias[...]


class BiSet(Rewriter):
    """The decoder attends to z_i = δ g_i ⊙ h_i + (1 - δ) h_i, and never to the template's words.

    g_i = σ(U h_i + W h_t + b) selects from the article, and δ = σ(W_δ h_t · h_a) is its weight.
    """

    def __init__(self, config: RewriterConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, vocab_size, rngs=rngs)
        dim = config.hidden_dim
        self.word_gate = nnx.Linear(dim, dim, use_bias=False, kernel_init=_uniform, rngs=rngs)
        self.template_gate = nnx.Linear(dim, dim, kernel_init=_uniform, rngs=rngs)
        self.trust = nnx.Linear(dim, dim, use_bias=False, kernel_init=_uniform, rngs=rngs)

    def fuse(self, article: Encoded, template: Encoded) -> tuple[Array, Array]:
        states_BSD, template_BD = article.states_BSD, template.vector_BD
        offset_B1D = self.template_gate(template_BD)[:, None]
        gate_BSD = nnx.sigmoid(self.word_gate(states_BSD) + offset_B1D)
        agreement_B = self._tempered((self.trust(template_BD) * article.vector_BD).sum(-1))
        trust_B11 = nnx.sigmoid(agreement_B)[:, None, None]
        return (trust_B11 * gate_BSD + 1 - trust_B11) * states_BSD, article.mask_BS


class Re3SumTask(RankingTask):
    system: Re3SumSystem
    metrics = ("rouge1", "rouge2")

    def init(self, rngs: nnx.Rngs) -> Re3Sum:
        return Re3Sum(self.system.model, self.tokenizer.size, rngs=rngs)

    def draw_order(self, saliency_K: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The best comes first, since training rewrites with the first."""
        order = random.permutation(len(saliency_K))
        best = saliency_K.argmax() if len(order) else 0
        return order[np.argsort(order != best, kind="stable")]

    def loss(self, model: Re3Sum, batch: Batch, key: Array | None) -> Losses:
        """For each article, its summary's whole NLL plus its candidates' mean cross-entropy."""
        dropout = Dropout(self.system.model.dropout, key)
        article, templates = model.read(batch, dropout)
        nll = _nll(model, article, templates, batch, dropout)
        saliency, count = saliency_loss(model.compare(article, templates), batch)
        return {"loss": (nll[0] + saliency, count), "nll": nll, "saliency": (saliency, count)}

    def summarizer(self, model: Re3Sum) -> Summarizer:
        return _summarizer(self, self.system, model, functools.partial(self.choose, model))


class BiSetTask(TemplateTask):
    system: BiSetSystem

    def __init__(self, system: BiSetSystem, tokenizer: Tokenizer, reranker: Path) -> None:
        super().__init__(system, tokenizer)
        task, model = restore(reranker)
        assert isinstance(task, RerankerTask)
        self.library = task.library
        self._choose = functools.partial(task.choose, model)

    def init(self, rngs: nnx.Rngs) -> BiSet:
        return BiSet(self.system.model, self.tokenizer.size, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        return {}

    def featurize(self, example: Example) -> Features | None:
        return self.featurize_many([example])[0]

    def featurize_many(self, examples: Sequence[Example]) -> list[Features | None]:
        pairs = [self.pair(example) for example in examples]
        usable = [example for example, pair in zip(examples, pairs, strict=True) if pair]
        chosen = iter(self._choose(usable, "reranked", training=True))
        return [pair and pair | {"templates": next(chosen)} for pair in pairs]

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        return self._collate(rows, shape, 1)

    def loss(self, model: BiSet, batch: Batch, key: Array | None) -> Losses:
        dropout = Dropout(self.system.model.dropout, key)
        nll = _nll(model, *model.read(batch, dropout), batch, dropout)
        return {"loss": (nll[0], (batch["source_length"] > 0).sum()), "nll": nll}

    def summarizer(self, model: BiSet) -> Summarizer:
        return _summarizer(self, self.system, model, self._choose)


def _uniform(key: Array, shape: Any, dtype: Any = float, out_sharding: Any = None) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.1, 0.1)


def _nll(
    model: Rewriter, article: Encoded, templates: Encoded, batch: Batch, dropout: Dropout
) -> tuple[Array, Array]:
    """The sum over the targets' tokens, and their number."""
    target_BT = batch["target"]
    inputs = {"hidden": model.force(article, templates, target_BT, dropout), "target": target_BT}
    mask_BT = length_mask(batch["target_length"], target_BT.shape[1]).astype(jnp.float32)
    sums = sum_over_positions(likelihood, model.output_layer, inputs, mask_BT)
    return sums["loss"], mask_BT.sum()


def _summarizer(
    task: TemplateTask,
    system: Re3SumSystem | BiSetSystem,
    model: Rewriter,
    choose: Callable[[Sequence[Example], Choice], list[list[int]]],
) -> Summarizer:
    """The template travels to the search as its example's query."""
    search, words = system.search, task.tokenizer.words
    unspelled = (task.tokenizer.pad_id, task.tokenizer.start_id)

    def prepare(examples: Sequence[Example]) -> Iterator[Prepared]:
        for example, own in zip(examples, choose(examples, search.template), strict=True):
            text = task.library.summary(own[0]) if own and example.text.strip() else None
            yield dataclasses.replace(example, query=text), {"details": {"template": text}}

    def render(example: Example, ids: list[int]) -> str:
        tokens = [words[id_] for id_ in ids if id_ not in unspelled]
        return detokenize(tokens, example.text, task.tokenizer.version)

    def inputs(examples: Sequence[Example], width: int) -> Batch:
        return task.template_arrays([[e.query or ""] for e in examples], len(examples), 1)

    inner = BeamSummarizer(
        model,
        task.tokenizer,
        search,
        trained_source_length=system.training.source_length,
        encode=lambda example: task.encode(task.tokenizer.split(example.text)),
        render=render,
        encode_summary=lambda example, text: task.encode(summary_words(text, task.tokenizer)),
        inputs=inputs,
    )
    return Wrapper(inner, prepare, search.batch_size)
