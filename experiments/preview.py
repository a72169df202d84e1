"""What `train` ends with: how the model does on validation rows, beside the best lead."""

import contextlib
import dataclasses
import logging
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.data.dataset import draw, training_split, validation_split
from sumlab.data.prepared import PreparedCorpus
from sumlab.decoding.summarizer import Summary
from sumlab.metrics import answers, rouge
from sumlab.metrics.predictions import Prediction
from sumlab.runs.estimates import estimate
from sumlab.runs.predict import Predict, PredictConfig
from sumlab.runs.stage import digest, lineage
from sumlab.runs.train import Train, held_out_ids
from sumlab.runs.workspace import Workspace
from sumlab.runtime import compilation, hosts
from sumlab.runtime.progress import track
from sumlab.systems.models import open_summarizer
from sumlab_zoo.baselines import Lead

logger = logging.getLogger("sumlab.preview")

_VERSION = 2  # Part of the key. Raise it when the same model comes to give other lines.
_RECORD = "preview.json"
_FLOPS = 2e12  # Of decoding, which two cores do in a minute or two.
_FEWEST, _MOST, _WITHOUT_ESTIMATE = 8, 200, 100
_FIRST_ROWS = 20_000  # Of a longer validation split, the rest is not drawn from.
_LONGEST_LEAD = 10
_SAMPLES = 2
_SHOWN_CHARACTERS = 600
_ROUGE = ("rouge1", "rouge2", "rougeL")


def affordable_rows(stage: Train) -> int:
    cost = estimate(Predict(model=stage, data=stage.data, config=PredictConfig()))
    count = max(_FEWEST, int(_FLOPS / cost.flops)) if cost else _WITHOUT_ESTIMATE
    return min(count, _MOST, stage.config.training.validation_examples)


def preview(stage: Train, workspace: Workspace, count: int) -> list[str]:
    """Lines about the complete stage, from at most `count` rows. They are made once, and kept."""
    model = workspace.folder(stage)

    def write(folder: Path) -> None:
        lines = []
        if rows := _unseen_rows(stage, workspace, count):
            logger.info("Summarizing %d validation examples; Ctrl-C skips it.", len(rows))
            with compilation.cached_in(workspace.root / "cache" / "compiled"):
                summarizer = open_summarizer(model, stage.config)
                summaries = list(track(summarizer.predict(rows), "summary", len(rows)))
            if hosts.is_leader():
                lines = [*_scores(stage, rows, summaries), *_samples(rows, summaries)]
        lines = lines or ["No samples: there is no text of rows that training has not seen."]
        hosts.from_leader(lambda: write_record(folder / _RECORD, {"lines": lines}))

    search = dataclasses.asdict(stage.config.search)
    key = digest([_VERSION, workspace.run_id(model), search, count])
    folder = workspace.ensure(workspace.root / "cache" / f"preview-{key}", write, every_host=True)
    return read_record(folder / _RECORD)["lines"]


def _unseen_rows(stage: Train, workspace: Workspace, count: int) -> list[Example]:
    """Those with references, if there are any."""
    dataset = stage.dataset(workspace)
    if isinstance(dataset, PreparedCorpus):
        return []
    if split := validation_split(dataset):
        rows = list(dataset.examples(split, _FIRST_ROWS))
    else:
        trainings = [s for s in lineage(stage) if isinstance(s, Train)]
        fingerprint = dataset.fingerprint(split := training_split(dataset))
        own = [workspace.folder(s) for s in trainings if s.data == stage.data]
        ids = set.intersection(*(held_out_ids(folder, fingerprint) for folder in own))
        for start in (s.init for s in trainings if isinstance(s.init, Path)):
            ids &= held_out_ids(start, fingerprint) or ids  # It has none if it read other data.
        rows = [row for row in dataset.examples(split) if row.id in ids]
    rows = [row for row in rows if row.text.strip()]
    if scorable := [row for row in rows if row.reference or row.answer is not None]:
        return list(draw(scorable, count))
    return list(draw(rows, min(count, _SAMPLES)))


def _scores(stage: Train, rows: Sequence[Example], summaries: Sequence[Summary]) -> Iterator[str]:
    if not any(row.reference or row.answer is not None for row in rows):
        yield "The data has no summaries, so there is nothing to score."
        return
    label = stage.name + " (oracle)" * stage.config.oracle
    if any(row.reference for row in rows):
        yield from _rouge_table(label, rows, [summary.text for summary in summaries])
    answered = {
        s.id: Prediction(text=s.text, answer=s.answer, evidence=s.evidence) for s in summaries
    }
    if answers.gives_answers(answered):
        found = answers.per_example(answered, answers.read_gold(rows))
        if figures := [f"{name} {values.mean():.1f}" for name, values in found.items()]:
            yield f"  {label}: {', '.join(figures)}"


def _rouge_table(label: str, rows: Sequence[Example], texts: Sequence[str]) -> Iterator[str]:
    references = [row.references or ("",) for row in rows]

    def score(texts: Sequence[str]) -> list[float]:
        found = rouge.per_example(texts, references, rouge.RougeConfig())
        return [statistics.fmean(found[name]) for name in _ROUGE]

    openings = [summary.text.split("\n") for summary in Lead(sentences=_LONGEST_LEAD).predict(rows)]
    leads = {}
    with _without_warnings():  # They would come once for each lead, and name flags of `score`.
        ours = score(texts)
        for count in range(1, _LONGEST_LEAD + 1):
            leads[f"lead-{count}"] = score(["\n".join(lines[:count]) for lines in openings])
    best = max(leads, key=lambda name: leads[name][0])
    title = f"On {len(rows):,} validation examples"
    width = len(title) + 2
    yield f"{title:<{width}}ROUGE-1  ROUGE-2  ROUGE-L"
    for name, figures in ((label, ours), (f"{best}, the best lead", leads[best])):
        yield f"  {name:<{width - 2}}" + "  ".join(f"{figure:7.1f}" for figure in figures)


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    metrics = logging.getLogger("sumlab.metrics")
    level = metrics.level
    metrics.setLevel(logging.ERROR)
    try:
        yield
    finally:
        metrics.setLevel(level)


def _samples(rows: Sequence[Example], summaries: Sequence[Summary]) -> Iterator[str]:
    written = {summary.id: summary for summary in summaries}
    for row in draw(rows, _SAMPLES):
        summary = written[row.id]
        fields = {
            "document": None if row.reference else row.text,
            "query": row.query,
            "answer": summary.answer,
            "expected": row.answer,
            "summary": summary.text or "(empty)",
            "reference": row.reference,
        }
        yield f"Example {_one_line(row.id)}"
        yield from (f"  {name + ':':<11}{_one_line(text)}" for name, text in fields.items() if text)


def _one_line(text: str) -> str:
    """Data must not get to send a terminal its control codes."""
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[:_SHOWN_CHARACTERS]}..."
