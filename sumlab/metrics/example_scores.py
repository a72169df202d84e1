"""A system's scores on each example, with what is needed to tell whether two can be compared."""

import dataclasses
import hashlib
import json
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.metrics import answers, reading, rouge
from sumlab.metrics.metric import Chosen, Unsupported
from sumlab.metrics.predictions import Prediction

NO_ROUGE = "rouge:none"  # The signature where there are no references.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExampleScores:
    ids: list[str]
    scores: dict[str, np.ndarray]  # By metric, in the order of the ids.
    signature: str
    references: str  # A hash of the references that ignores their order.
    oracle: bool = False
    warnings: list[str] = dataclasses.field(default_factory=list)
    signatures: dict[str, str] = dataclasses.field(default_factory=dict)  # Of the added metrics.
    # By id, the sentences that the source does not support. None if no metric has looked for them.
    unsupported: dict[str, Unsupported] | None = None

    def with_metrics(
        self, metrics: Sequence[Chosen], summaries: Sequence[str], examples: Sequence[Example]
    ) -> Self:
        """These scores and those of `metrics`. Summaries and examples are in the ids' order."""
        sample = "".join(re.findall(r"\|sample:\d+\|seed:-?\d+", self.signature))
        signatures = {metric.name: metric.signature() + sample for metric in metrics}
        scores, unsupported = dict(self.scores), self.unsupported
        with reading.collect_warnings() as warnings:
            for metric in metrics:  # All of them first, since measuring may take long.
                metric.check(examples)
            if metrics and (empty := sum(not summary.strip() for summary in summaries)):
                reading.warn(
                    f"{empty:,} of {len(summaries):,} summaries are empty. They state nothing "
                    "false, which flatters a metric that checks them against the source."
                )
            for metric in metrics:
                values, sentences = metric.measure(summaries, examples)
                scores[metric.name] = np.array(values)
                if sentences is not None:
                    unsupported = {
                        k: own for k, own in zip(self.ids, sentences, strict=True) if own
                    }
        return dataclasses.replace(
            self,
            scores=scores,
            signatures=self.signatures | signatures,
            unsupported=unsupported,
            warnings=[*self.warnings, *warnings],
        )

    def signature_of(self, metric: str) -> str:
        return self.signatures.get(metric, self.signature)

    def summary(self) -> dict[str, Any]:
        """The fields that `sumlab score` prints."""
        means = {name: statistics.fmean(values) for name, values in self.scores.items()}
        fields = {**means, "count": len(self.ids), "signature": self.signature}
        fields |= {f"{name}_signature": text for name, text in self.signatures.items()}
        oracle = {"oracle": True} if self.oracle else {}
        return fields | oracle | reading.warnings_field(self.warnings)

    def write(self, path: Path) -> None:
        scores = {name: values.tolist() for name, values in self.scores.items()}
        write_record(path, vars(self) | {"scores": scores})

    @classmethod
    def read(cls, path: Path) -> Self:
        record: dict[str, Any] = {"warnings": [], "signatures": {}, "unsupported": None}
        record |= read_record(path)
        try:
            fields = {field.name: record[field.name] for field in dataclasses.fields(cls)}
            shape = len(set(record["ids"]))
            fields["scores"] = {
                name: np.asarray_chkfinite(values, float).reshape(shape)
                for name, values in record["scores"].items()
            }
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged. Delete its folder and run the study again."
            ) from error
        return cls(**fields)


def score_examples(
    predictions: Mapping[str, Prediction],
    references: Mapping[str, Sequence[str]],
    config: rouge.RougeConfig,
    *,
    details: bool = False,
    examples: Iterable[Example] = (),
    sample_seed: int | None = None,
    metrics: Sequence[Chosen] = (),
) -> ExampleScores:
    """ROUGE for each id of `references`. `details` adds recall and precision.

    `examples` are read for the further `metrics`, and for HotpotQA's measures if the predictions
    answer questions. They must come in the order of `references`. A `sample_seed` says that these
    are a sample of the data.
    """
    texts, groups = [predictions[key].text for key in references], list(references.values())
    with reading.collect_warnings() as warnings:
        scores: dict[str, np.ndarray] = {}
        signature = NO_ROUGE
        if all(groups):
            scores, signature = rouge.measure(texts, groups, config, details=details)
        else:
            reading.check_texts(texts, texts)
        if all(text in group for text, group in zip(texts, groups, strict=True)):
            reading.warn(
                "Every prediction equals its reference. If the wrong column was read, "
                "name the right one with --prediction_column."
            )
        if seen := sum(bool(predictions[key].trained_on) for key in references):
            reading.warn(f"The model was trained on {seen:,} of these {len(texts):,} examples.")
    examples = [_with_marks_read(example) for example in examples] if metrics else examples
    if answers.gives_answers(predictions):
        scores |= answers.per_example(predictions, answers.read_gold(examples), details=details)
    if sample_seed is not None:
        signature += f"|sample:{len(texts)}|seed:{sample_seed}"
    content = json.dumps(sorted((key, sorted(group)) for key, group in references.items()))
    found = ExampleScores(
        ids=list(references),
        scores=scores,
        signature=signature,
        references=hashlib.sha256(content.encode()).hexdigest()[:16],
        oracle=any(predictions[key].oracle for key in references),
        warnings=warnings,
    )
    return found.with_metrics(metrics, texts, list(examples)) if metrics else found


def _with_marks_read(example: Example) -> Example:
    references = tuple(map(reading.read_marks, example.references))
    return dataclasses.replace(example, references=references)
