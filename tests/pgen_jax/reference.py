"""The pointer-generator of See et al. (2017) in float64 NumPy, one unpadded example at a time.

It shares nothing with pgen_jax but the names of the weights.
"""

from typing import NamedTuple

import numpy as np

UNK, START, STOP = 0, 2, 3


class Step(NamedTuple):
    probabilities: np.ndarray  # Of the fixed words, then of the article's own.
    attention: np.ndarray
    p_gen: float
    coverage_loss: float


def number(vocabulary, article, summary, *, source_limit, target_limit, pointer):
    """Source and target ids for two lists of words. The article is cut before it is numbered."""
    article = article[:source_limit]
    known = list(vocabulary)
    for word in article:
        if word not in known:
            known.append(word)
    reachable = known if pointer else list(vocabulary)
    target = [reachable.index(word) if word in reachable else UNK for word in summary]
    return [known.index(word) for word in article], [*target, STOP][:target_limit]


def run(weights, source, target, *, initial_attention=False):
    """The step that predicts each target token. The weights say which parts are present."""
    table = weights["embedding.embedding"]
    size, hidden = len(table), len(weights["decoder.recurrent.kernel"])

    def embed(token):
        return table[token if token < size else UNK]

    def linear(name, *parts):
        return np.concatenate(parts) @ weights[f"{name}.kernel"] + weights[f"{name}.bias"]

    def lstm(name, x, cell, output):
        gates = linear(f"{name}.input", x) + output @ weights[f"{name}.recurrent.kernel"]
        admit, candidate, forget, emit = gates.reshape(4, hidden)
        cell = _sigmoid(forget + 1) * cell + _sigmoid(admit) * np.tanh(candidate)
        return cell, _sigmoid(emit) * np.tanh(cell)

    def read(name, tokens):
        cell, output, outputs = np.zeros(hidden), np.zeros(hidden), []
        for token in tokens:
            cell, output = lstm(name, embed(token), cell, output)
            outputs.append(output)
        return cell, outputs

    forward_cell, forward = read("encoder.forward", source)
    backward_cell, backward = read("encoder.backward", source[::-1])
    encoded = np.hstack([forward, backward[::-1]])
    cell = np.maximum(linear("reduce_cell", forward_cell, backward_cell), 0)
    output = np.maximum(linear("reduce_output", forward[-1], backward[-1]), 0)

    def attend(cell, output, coverage):
        scores = []
        for h, covered in zip(encoded, coverage, strict=True):
            features = h @ weights["attention.key.kernel"] + linear("attention.query", cell, output)
            features += weights.get("attention.coverage", 0) * covered
            scores.append(weights["attention.score"] @ np.tanh(features))
        attention = _softmax(np.array(scores))
        return attention, attention @ encoded

    context, coverage, steps = np.zeros(2 * hidden), np.zeros(len(source)), []
    for previous in [START, *target[:-1]]:
        if initial_attention:
            # Their decoder rebuilds the last context from the incoming state, and only this
            # call adds to coverage.
            attention, context = attend(cell, output, coverage)
            coverage = coverage + attention
        merged = linear("merge", embed(previous), context)
        cell, output = lstm("decoder", merged, cell, output)
        attention, context = attend(cell, output, coverage)
        coverage_loss = np.minimum(attention, coverage).sum()
        if not initial_attention:
            coverage = coverage + attention

        logits = linear("project", output, context) @ weights.get("output_kernel", table.T)
        probabilities, p_gen = _softmax(logits + weights["output_bias"]), 1.0
        if "switch.kernel" in weights:
            p_gen = _sigmoid(linear("switch", context, cell, output, merged))[0]
            probabilities = np.append(p_gen * probabilities, np.zeros(len(source)))
            for token, share in zip(source, attention, strict=True):
                probabilities[token] += (1 - p_gen) * share
        steps.append(Step(probabilities, attention, p_gen, coverage_loss))
    return steps


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _softmax(x):
    return np.exp(x) / np.exp(x).sum()
