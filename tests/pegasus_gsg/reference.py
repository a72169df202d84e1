"""The PEGASUS Transformer in float64 NumPy, one unpadded example and one head at a time.

It shares nothing with pegasus_gsg but the names of the weights and settings.
"""

import numpy as np


def logits(weights, config, source, target):
    """[T, V]: row t predicts `target[t]`."""
    table, dim = weights["embedding.embedding"], config.dim

    def norm(name, x):
        centred = x - x.mean(-1, keepdims=True)
        deviation = np.sqrt(x.var(-1, keepdims=True) + config.layer_norm_epsilon)
        return centred / deviation * weights[f"{name}.scale"] + weights[f"{name}.bias"]

    def attend(name, x, memory, causal=False):
        queries = x @ weights[f"{name}.query.kernel"]
        keys, values = (memory @ weights[f"{name}.{part}.kernel"] for part in ("key", "value"))
        size, read = dim // config.heads, np.zeros_like(x)
        for t, start in np.ndindex(len(x), config.heads):
            head, seen = slice(start * size, (start + 1) * size), slice(t + 1 if causal else None)
            scores = np.exp(keys[seen, head] @ queries[t, head] / np.sqrt(size))
            read[t, head] = scores / scores.sum() @ values[seen, head]
        return read @ weights[f"{name}.output.kernel"]

    def feedforward(name, x):
        x = norm(f"{name}.norm", x) @ weights[f"{name}.expand.kernel"]
        x = np.maximum(x + weights[f"{name}.expand.bias"], 0)
        return x @ weights[f"{name}.shrink.kernel"] + weights[f"{name}.shrink.bias"]

    x = table[source] * np.sqrt(dim) + _positions(len(source), config)
    for layer in (f"encoder.{n}" for n in range(config.encoder_layers)):
        normed = norm(f"{layer}.self_norm", x)
        x = x + attend(f"{layer}.self_attention", normed, normed)
        x = x + feedforward(f"{layer}.feedforward", x)
    memory = norm("encoder_norm", x)

    first = {"zero": np.zeros(dim), "pad_embedding": table[0]}[config.start_vector]
    y = np.vstack([first, table[target[:-1]]]) * np.sqrt(dim) + _positions(len(target), config)
    for layer in (f"decoder.{n}" for n in range(config.decoder_layers)):
        normed = norm(f"{layer}.self_norm", y)
        y = y + attend(f"{layer}.self_attention", normed, normed, causal=True)
        y = y + attend(f"{layer}.cross_attention", norm(f"{layer}.cross_norm", y), memory)
        y = y + feedforward(f"{layer}.feedforward", y)
    return norm("decoder_norm", y) @ table.T


def cross_entropy(logits_TV, target, smoothing):
    """Summed over the target's tokens."""
    total, size = 0.0, logits_TV.shape[1]
    for row, token in zip(logits_TV, target, strict=True):
        wanted = np.full(size, smoothing / size)
        wanted[token] += 1 - smoothing
        total -= wanted @ np.log(np.exp(row) / np.exp(row).sum())
    return total


def _positions(length, config):
    half = config.dim // 2
    steps = {"original": half - 1, "hugging_face": half}[config.sinusoids]
    angles = np.array([[p * 10_000 ** (-k / steps) for k in range(half)] for p in range(length)])
    return np.hstack([np.sin(angles), np.cos(angles)])
