"""The determinantal point process: P(Y) = det(L_Y) / det(L + I), where L_ij = q_i S_ij q_j.

Y is a set of a cluster's sentences. A sentence's quality q is learnt from oracle extracts. The
similarity S mixes the cosine of TF-IDF vectors with the scores of a capsule network.
"""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from scipy import sparse

from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.metrics.rouge_counting import porter_stems
from sumlab.nn.batch import Batch, Features, Shape
from sumlab.nn.layers import length_mask
from sumlab.runtime.layout import fetch
from sumlab.systems.models import restore
from sumlab.text.rouge_tokens import unicode_tokens
from sumlab.text.sentences import split_sentences
from sumlab.text.words import WORD
from sumlab.training.task import Losses, Task
from sumlab_zoo.baselines import cut_to_words
from sumlab_zoo.dpp.config import FEATURES, DppSystem
from sumlab_zoo.oracle import greedy_selection
from sumlab_zoo.wrapper import Windowed

# S becomes (1 - ε) S + ε I, so that no set has probability zero and float32 can factor it.
JITTER = 1e-3

_STOP_LIST = """a about after again against all also am an and any are as at be because been before
being between both but by can could d did do does during each for from had has have he her here him
his how i if in into is it its just ll m may me more most mr much must my n no nor not now of off on
only or other our out over re s said say says she should so some such t than that the their them
then there these they this those through to too under until up ve very was we were what when where
which while who whom whose why will with would you your"""
STOP_WORDS = frozenset(_STOP_LIST.split())

_SHORT = 8  # Words.


class Cluster(NamedTuple):
    """The sentences of several documents, with the features of their quality and their cosines.

    Every document's first sentence comes before any second one, so a limit cuts their ends.
    """

    sentences: list[str]
    total: int  # Sentences before the limit.
    features_SF: np.ndarray
    cosine_SS: np.ndarray


class Quality(nnx.Module):
    """log q_i = θ · x_i."""

    def __init__(self) -> None:
        self.weights = nnx.Param(jnp.zeros(len(FEATURES)))


class DppTask(Task):
    def __init__(self, system: DppSystem, capsule: Path | None) -> None:
        self._system = system
        self._capsule = capsule

    def init(self, rngs: nnx.Rngs) -> Quality:
        return Quality()

    def feature_settings(self) -> dict[str, Any]:
        return {"sentences": self._system.training.source_length}

    def featurize(self, example: Example) -> Features | None:
        cluster = read_cluster(example.documents, self._system.training.source_length)
        if cluster is None:
            return None
        if not (extract := greedy_selection(cluster.sentences, example.references, limit=None)):
            return None
        arrays = {"features": cluster.features_SF, **self._similarities(cluster)}
        return {name: array.astype(np.float32).ravel() for name, array in arrays.items()} | {
            "source_length": [cluster.total],
            "target": extract,
        }

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        width = shape.source_length
        batch = {
            "features": np.zeros((shape.rows, width, len(FEATURES)), np.float32),
            "similarity": np.zeros((shape.rows, width, width), np.float32),
            "chosen": np.zeros((shape.rows, width), bool),
            "source_length": np.zeros(shape.rows, np.int32),
        }
        for index, row in enumerate(rows):
            features_SF = row["features"].reshape(-1, len(FEATURES))
            similarity_SS = self._mixed(row).reshape(len(features_SF), -1)
            batch["source_length"][index] = size = min(len(features_SF), width)
            batch["features"][index, :size] = features_SF[:size]
            batch["similarity"][index, :size, :size] = similarity_SS[:size, :size]
            extract = np.asarray(row["target"])[: shape.target_length]
            batch["chosen"][index, extract[extract < size]] = True
        return batch | {"target_length": batch["chosen"].sum(1, dtype=np.int32)}

    def loss(self, model: Quality, batch: Batch, key: Array | None) -> Losses:
        log_quality_BS = batch["features"] @ model.weights[...].astype(jnp.float32)
        real_BS = length_mask(batch["source_length"], log_quality_BS.shape[1])
        log_B = log_probability(log_quality_BS, batch["similarity"], batch["chosen"], real_BS)
        return {"loss": (-log_B.sum(), (batch["source_length"] > 0).sum())}

    def summarizer(self, model: Quality) -> Summarizer:
        weights_F = fetch(model.weights[...])
        return Windowed(lambda examples: (self._summarize_one(weights_F, e) for e in examples), 1)

    def _summarize_one(self, weights_F: np.ndarray, example: Example) -> Summary:
        """The sentences come in the order chosen, since several documents have no common one."""
        cluster = read_cluster(example.documents, self._system.search.max_candidates)
        if cluster is None:
            return Summary(id=example.id, text="", ending="empty_input")
        taken: list[str] = []
        words, budget = 0, self._system.search.max_words
        log_quality_S = cluster.features_SF @ weights_F
        for index in greedy_order(log_quality_S, self._mixed(self._similarities(cluster))):
            if (sentence := " ".join(cluster.sentences[index].split())) in taken:
                continue  # The network does not find a copy wholly alike.
            taken.append(sentence)
            if (words := words + len(WORD.findall(sentence))) >= budget:
                break
        return Summary(
            id=example.id,
            text="\n".join(cut_to_words(taken, budget)),
            ending="length_limit" if words > budget else "stop",
            source_truncated=cluster.total > len(cluster.sentences),
        )

    def _similarities(self, cluster: Cluster) -> dict[str, np.ndarray]:
        """Each kind of similarity alone, so that every mixture shares the cached features."""
        if self._capsule is None:
            return {"cosine": cluster.cosine_SS}
        task, network = self._network
        scores_SS = task.scores(network, cluster.sentences, self._system.search.batch_size)
        return {"cosine": cluster.cosine_SS, "capsule": as_similarity(scores_SS)}

    def _mixed(self, kinds: dict[str, np.ndarray]) -> np.ndarray:
        weight = self._system.model.capsule_weight
        return (1 - weight) * kinds["cosine"] + weight * kinds.get("capsule", 0)

    @functools.cached_property
    def _network(self) -> tuple[Any, Any]:
        assert self._capsule is not None
        return restore(self._capsule)


def log_probability(
    log_quality_BS: Array, similarity_BSS: Array, chosen_BS: Array, real_BS: Array
) -> Array:
    """log P of each row's chosen set, among its real sentences."""
    identity_SS = jnp.eye(real_BS.shape[1])
    similarity_BSS = (1 - JITTER) * similarity_BSS + JITTER * identity_SS
    quality_BS = jnp.where(real_BS, jnp.exp(log_quality_BS), 0)
    kernel_BSS = quality_BS[:, :, None] * similarity_BSS * quality_BS[:, None]
    within_BSS = jnp.where(chosen_BS[:, :, None] & chosen_BS[:, None], similarity_BSS, identity_SS)
    return (
        2 * jnp.where(chosen_BS, log_quality_BS, 0).sum(1)
        + _log_determinant(within_BSS)
        - _log_determinant(kernel_BSS + identity_SS)
    )


def greedy_order(log_quality_S: np.ndarray, similarity_SS: np.ndarray) -> Iterator[int]:
    """Each time the sentence that most raises det(L_Y), until those left only repeat the chosen.

    Adding i multiplies the determinant by q_i² d_i², where d_i² is what the Cholesky factor of the
    chosen sentences leaves of S_ii (Chen, Zhang and Zhou 2018).
    """
    size = len(log_quality_S)
    similarity_SS = (1 - JITTER) * similarity_SS.astype(float) + JITTER * np.eye(size)
    left_S, factor_TS = similarity_SS.diagonal().copy(), np.zeros((0, size))
    while len(open_ := np.flatnonzero(left_S > 2 * JITTER)):  # A copy keeps just under 2ε.
        gains = 2 * log_quality_S[open_] + np.log(left_S[open_])
        best = int(open_[gains.round(6).argmax()])  # Rounded, so that the earlier of equals wins.
        yield best
        row_S = (similarity_SS[best] - factor_TS[:, best] @ factor_TS) / np.sqrt(left_S[best])
        factor_TS = np.vstack([factor_TS, row_S])
        left_S -= row_S**2


def as_similarity(scores_SS: np.ndarray) -> np.ndarray:
    """A network's pairwise scores, made symmetric and positive semidefinite with ones on the
    diagonal. Without that, a determinant could be negative."""
    symmetric_SS = (scores_SS.astype(float) + scores_SS.T) / 2
    np.fill_diagonal(symmetric_SS, 1)
    values_S, vectors_SS = np.linalg.eigh(symmetric_SS)
    clipped_SS = (vectors_SS * values_S.clip(0)) @ vectors_SS.T
    scale_S = np.sqrt(clipped_SS.diagonal())  # At least 1, since clipping only adds.
    return clipped_SS / scale_S[:, None] / scale_S


def read_cluster(documents: Sequence[str], limit: int) -> Cluster | None:
    """The documents' first `limit` sentences, or None if they have no sentence."""
    placed = sorted(
        (position, owner, sentence)
        for owner, text in enumerate(documents)
        for position, sentence in enumerate(split_sentences(text))
    )
    if not placed:
        return None
    positions, owners, sentences = zip(*placed[:limit], strict=True)
    words = [unicode_tokens(sentence) for sentence in sentences]
    weights_SV = _tf_idf(words)
    unit_SV = _unit(weights_SV)
    cosine_SS = (unit_SV @ unit_SV.T).toarray()
    np.fill_diagonal(cosine_SS, 1)  # Also for a sentence of stop words alone.

    position_S, length_S = np.array(positions), np.array([len(found) for found in words])
    within_MS = np.unique(owners)[:, None] == owners
    closeness_MS = (_unit(sparse.csr_array(within_MS) @ weights_SV) @ unit_SV.T).toarray()
    if len(within_MS) > 1:  # Being like its own document does not make a sentence the cluster's.
        closeness_MS[within_MS] = 0
    features = {
        "constant": 1,
        "cluster_size": -np.log(len(sentences) / 100),
        "length": np.log(length_S.clip(1, 40) / 20),
        "short": length_S < _SHORT,
        "early": 1 / np.sqrt(1 + position_S),
        "centrality": _standardized(closeness_MS.sum(0)),
    }
    columns = [np.broadcast_to(features[name], len(sentences)) for name in FEATURES]
    return Cluster(list(sentences), len(placed), np.stack(columns, 1, dtype=float), cosine_SS)


def _log_determinant(matrix_BSS: Array) -> Array:
    def of_one(matrix_SS: Array) -> Array:
        return 2 * jnp.log(jnp.linalg.cholesky(matrix_SS).diagonal()).sum()

    # On a CPU, a batched LAPACK call waits on the thread pool, and two at once hung two cores.
    if jax.default_backend() == "cpu":
        return jax.lax.map(of_one, matrix_BSS)
    return jax.vmap(of_one)(matrix_BSS)


def _tf_idf(sentences: Sequence[Sequence[str]]) -> sparse.csr_array:
    """Weights of stems, without stop words. Rarity is counted over the cluster's sentences."""
    ids: dict[str, int] = {}
    places = [
        (row, ids.setdefault(_stem(word), len(ids)))
        for row, words in enumerate(sentences)
        for word in words
        if word not in STOP_WORDS
    ]
    rows, columns = np.array(places, int).reshape(-1, 2).T
    counts_SV = sparse.csr_array(
        (np.ones(len(rows)), (rows, columns)), (len(sentences), len(ids) or 1)
    )
    holders_V = (counts_SV > 0).sum(axis=0)
    return sparse.csr_array(counts_SV * (1 + np.log((1 + len(sentences)) / (1 + holders_V))))


def _unit(rows_SV: sparse.csr_array) -> sparse.csr_array:
    return rows_SV / sparse.linalg.norm(rows_SV, axis=1).clip(1e-9)[:, None]


@functools.lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    return "".join(porter_stems(word)) if word.isascii() else word


def _standardized(values_S: np.ndarray) -> np.ndarray:
    """Standardizes within a cluster, so that what small clusters teach holds for large ones."""
    return (values_S - values_S.mean()) / max(values_S.std(), 1e-6)
