"""A new gap rule, compared with PEGASUS's Ind-Orig.

    sumlab gaps --data=synthetic --strategy=gap_rule.py:Central --show
    sumlab run --study=objective --scale=cpu --data=cnn_dailymail --workdir=runs \
        --grid=gaps.strategy=ind_orig,gap_rule.py:Central --gaps.mlm_ratio=0

Ind-Orig counts every shared word alike, so it favours long sentences full of "the" and "of". This
rule weighs a word by how few sentences hold it, divides by length, and prefers early sentences, as
writers of news summaries do. `--gaps.strategy.lead=0` switches that preference off.
"""

import collections
import dataclasses
import math
import re

import pegasus_gsg


@dataclasses.dataclass(frozen=True, kw_only=True)
class Central(pegasus_gsg.GapRule):
    """The sentences whose TF-IDF vectors are nearest to that of the rest of the document."""

    lead: float = 0.5  # The nth sentence's score is divided by n to this power.

    def validate(self) -> None:
        self.require_at_least(0, "lead")

    def scores(self, sentences: list[str]) -> list[float]:
        bags = [collections.Counter(re.findall(r"\w+", text.lower())) for text in sentences]
        whole = collections.Counter(word for bag in bags for word in bag.elements())
        holders = collections.Counter(word for bag in bags for word in bag)
        weight = {word: math.log((1 + len(bags)) / count) ** 2 for word, count in holders.items()}
        squared_whole = sum(weight[word] * count**2 for word, count in whole.items())
        scores = []
        for number, bag in enumerate(bags, 1):
            squared = sum(weight[word] * count**2 for word, count in bag.items())
            shared = sum(weight[word] * n * (whole[word] - n) for word, n in bag.items())
            squared_rest = squared_whole - squared - 2 * shared
            cosine = shared / math.sqrt(squared * squared_rest) if shared else 0.0
            scores.append(cosine / number**self.lead)
        return scores
