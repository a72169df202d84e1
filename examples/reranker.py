"""Reranks a model's candidates by how much each agrees with the others, and prints ROUGE.

    model=$(sumlab train --recipe=pointer --data=synthetic --scale=test --workdir=runs)
    python reranker.py "$model" synthetic

This is minimum Bayes risk decoding: each candidate is scored against all of them as if they were
references, weighted by the model's belief in them. Replace `rerank` to try your own idea.
"""

import math
import sys

import sumlab

CANDIDATES = 8
EXAMPLES = 100
METRICS = ("rouge1", "rouge2", "rougeLsum")


def rerank(candidates: list[sumlab.Candidate]) -> str:
    """Sees no reference. A text that is empty has no candidates."""
    # The probability for each word, so that short candidates do not get all the weight.
    beliefs = [math.exp(one.log_prob / (len(one.summary.split()) + 1)) for one in candidates]

    def agreement(summary: str) -> float:
        return sum(
            belief * sumlab.score([summary], [other.summary])["rouge1"]
            for belief, other in zip(beliefs, candidates, strict=True)
            if any(map(str.isalnum, other.summary))  # ROUGE needs a word in the reference.
        )

    return max((one.summary for one in candidates), key=agreement, default="")


def main(model: str, data: str) -> None:
    examples = sumlab.examples(data, limit=EXAMPLES)
    found = sumlab.load(model).summarize(examples, candidates=CANDIDATES)
    systems = {
        "before": [own[0].summary if own else "" for own in found],
        "after": [rerank(own) for own in found],
    }
    for name, summaries in systems.items():
        scores = sumlab.score(summaries, [example.references for example in examples])
        print(f"{name:6}", *(f"{metric} {scores[metric]:5.2f}" for metric in METRICS), sep="  ")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python reranker.py MODEL DATA")
    try:
        main(*sys.argv[1:])
    except sumlab.InputError as error:
        sys.exit(str(error))
