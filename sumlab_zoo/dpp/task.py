"""Learns the sentences' quality from oracle extracts, and summarizes with it."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from sumlab.data.example import Example
from sumlab.layout import fetch
from sumlab.models import restore
from sumlab.nn.masks import length_mask
from sumlab.summarizer import Summarizer, Summary
from sumlab.text.words import WORD
from sumlab.training.batch import Batch, Features, Shape
from sumlab.training.task import Losses, Task
from sumlab_zoo.dpp.cluster import FEATURES, Cluster, read_cluster
from sumlab_zoo.dpp.config import DppSearchConfig, DppSystem
from sumlab_zoo.dpp.process import as_similarity, greedy_order, log_probability
from sumlab_zoo.oracle import greedy_selection
from sumlab_zoo.picker import cut_to_words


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
        return _DppSummarizer(self, fetch(model.weights[...]), self._system.search)

    def similarity(self, cluster: Cluster) -> np.ndarray:
        return self._mixed(self._similarities(cluster))

    def _similarities(self, cluster: Cluster) -> dict[str, np.ndarray]:
        """Kept apart, so that every mixture reads the same cached features."""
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


class _DppSummarizer(Summarizer):
    def __init__(self, task: DppTask, weights_F: np.ndarray, search: DppSearchConfig) -> None:
        self._task = task
        self._weights_F = weights_F
        self._search = search

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        return map(self._summarize_one, examples)

    def _summarize_one(self, example: Example) -> Summary:
        """The sentences come in the order chosen, since several documents have no common one."""
        cluster = read_cluster(example.documents, self._search.max_candidates)
        if cluster is None:
            return Summary(id=example.id, text="", ending="empty_input")
        taken: list[str] = []
        words, budget = 0, self._search.max_words
        log_quality_S = cluster.features_SF @ self._weights_F
        for index in greedy_order(log_quality_S, self._task.similarity(cluster)):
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
