"""The flags that `score` and `compare` share: what to score, against what, and how."""

import dataclasses
import itertools
import logging
import re
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from absl import flags

from sumlab.base.errors import InputError
from sumlab.base.example import Example, digest_document
from sumlab.base.files import user_path
from sumlab.data.dataset import SPLIT_NAMES, UNSPLIT, Dataset
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset
from sumlab.metrics.example_scores import ExampleScores, score_examples
from sumlab.metrics.metric import choose
from sumlab.metrics.prediction_files import read_predictions, read_reference_file
from sumlab.metrics.predictions import (
    Listing,
    Prediction,
    check_documents,
    read_references,
    require_references,
    sample_ids,
    shared_ids,
)
from sumlab.metrics.reading import break_lines
from sumlab.metrics.rouge import RougeConfig

from . import shared_flags

logger = logging.getLogger("sumlab.score")

References = dict[str, tuple[str, ...]]

PREDICTIONS_HELP = "A table, a file with a summary on each line, or a folder of .txt files."
COLUMN_HELP = "The column of --predictions to score, such as summary or outputs.bart."
METRICS_HELP = (
    "bertscore, faithfulness, absent_names, absent_numbers, corrected_rouge, or your own as "
    "FILE.py:NAME."
)


def define(values: flags.FlagValues) -> None:
    shared_flags.define_examples(values, "test")
    text = (
        "References in any form that --predictions takes. May be repeated. "
        "Default: those of --data, or else a column of --predictions."
    )
    flags.DEFINE_multi_string("references", [], text, flag_values=values)
    text = "What else ends a sentence on either side, such as '|'. Tags such as <n> always do."
    flags.DEFINE_string("sentence_separator", None, text, flag_values=values)
    text = "python equals rouge-score with stemming, and perl equals ROUGE-1.5.5."
    flags.DEFINE_enum("rouge", "python", ["python", "perl"], text, flag_values=values)
    text = "ascii reads a-z and 0-9, and unicode every script. auto takes ascii for English."
    flags.DEFINE_enum("tokenizer", "auto", ["auto", "ascii", "unicode"], text, flag_values=values)
    text = "Find all sentences anew, or with `no` none. Default: in texts that do not mark them."
    flags.DEFINE_bool("split_sentences", None, text, flag_values=values)
    text = "Score only the first so many words of each prediction and reference."
    flags.DEFINE_integer("max_words", None, text, 1, flag_values=values)
    flags.DEFINE_bool("su4", False, "Add ROUGE-SU4.", flag_values=values)
    flags.DEFINE_bool(
        "precision_recall", False, "Add ROUGE's precision and recall.", flag_values=values
    )
    shared_flags.define_settings(values, "bertscore.model=FacebookAI/roberta-base")
    flags.DEFINE_bool("json", False, "Print one JSON object, unrounded.", flag_values=values)


class Inputs:
    """Each system's predictions and references, all by the same ids."""

    def __init__(self, values: flags.FlagValues, files: Sequence[tuple[Path, str | None]]) -> None:
        """`files` has each system's path and column."""
        self._values = values
        self.metrics = choose(values.metrics, shared_flags.read_settings(values))
        options, limit = shared_flags.read_options(values), values.limit
        if values.data is not None:  # --delimiter and --sheet then describe the data alone.
            options = dataclasses.replace(options, delimiter=None, sheet=None)
        elif values.split and not _allows_trained(values.split):
            raise InputError("--split chooses a part of --data, which is not given.")
        own = values.data is None and not values.references
        systems = [read_predictions(*file, options, with_references=own) for file in files]
        sets = [read_reference_file(user_path(path), options) for path in values.references]

        source = _Source()
        if values.data is None:
            source.take(*shared_ids([*sets, *systems]), limit)
        else:
            optional = len(self.metrics) == len(values.metrics) > 0
            source.open(values, [*sets, *systems], needs_references=not optional)
        self._source, ids, owner = source, source.ids, source.name
        sets = [listing.aligned(source.every_id, owner, limit) for listing in sets]
        systems = [listing.aligned(source.every_id, owner, limit) for listing in systems]
        listings: list[Listing] = [*sets, *systems]
        digests = [(listing.source, listing.documents()) for listing in listings]
        check_documents([(source.caption, source.digests), *digests])

        given = source.references
        if sets:
            joined = [listing.join(ids, owner, limit) for listing in sets]
            given = {key: _merge([texts[key] for texts in joined]) for key in ids}
        separators = sorted((values.sentence_separator or "").split(), key=len, reverse=True)
        marks = re.compile("|".join(map(re.escape, separators)))
        self.predictions: list[dict[str, Prediction]] = []
        self.references: list[References] = []
        for listing in systems:
            if not _allows_trained(values.split):
                _refuse_trained(listing, ids)
            rows = listing.join(ids, owner, limit)
            groups = given or {key: row.references for key, row in rows.items()}
            if separators:
                for key, row in rows.items():
                    rows[key] = dataclasses.replace(row, text=break_lines(row.text, marks))
                groups = {key: tuple(break_lines(t, marks) for t in groups[key]) for key in ids}
            self.predictions.append(rows)
            self.references.append(groups)

    def score(self, system: int) -> ExampleScores:
        values = self._values
        config = RougeConfig(
            **{f.name: getattr(values, f.name) for f in dataclasses.fields(RougeConfig)}
        )
        sides = self.predictions[system], self.references[system]
        scores = score_examples(
            *sides,
            config,
            details=values.precision_recall,
            examples=self.examples(),
            sample_seed=0 if self._source.sampled else None,
            metrics=self.metrics,
        )
        # A tag only spells a line break. Any other separator changes the sentences or the words.
        markers = set((values.sentence_separator or "").split())
        if marks := sorted(marker for marker in markers if not re.fullmatch(r"</?\w+>", marker)):
            separators = quote(" ".join(marks), safe=string.punctuation.replace("|", ""))
            return dataclasses.replace(scores, signature=f"{scores.signature}|sep:{separators}")
        return scores

    def examples(self) -> Iterator[Example]:
        """The first system's references, with any documents streamed from --data."""
        references = self.references[0]
        if self._source.split is None:
            for key, texts in references.items():
                yield Example(id=key, documents=(), references=texts)
            return
        dataset, split = self._source.split
        for example in dataset.sample(split, self._values.limit):
            yield dataclasses.replace(example, references=references[example.id])


class _Source:
    """The examples to score: those of --data, or else those that the files have."""

    def __init__(self) -> None:
        self.name = self.caption = ""
        self.ids: list[str] = []
        self.every_id: list[str] = []  # Before --limit, if a file without ids needs them.
        self.sampled = False
        self.references: References = {}
        self.digests: dict[str, str | None] = {}
        self.split: tuple[Dataset, str] | None = None

    def take(self, ids: list[str], name: str, limit: int | None) -> None:
        self.name, self.every_id, self.ids = name, ids, sample_ids(ids, limit)
        self.sampled = len(self.ids) < len(ids)

    def open(
        self, values: flags.FlagValues, listings: Sequence[Listing], *, needs_references: bool
    ) -> None:
        """Unless it `needs_references`, the data may have none at all."""
        spec, options = shared_flags.required(values, "data"), shared_flags.read_options(values)
        if values.references:
            options = dataclasses.replace(
                options, summary_column=None, references_column=None, needs_references=False
            )
        dataset, limit = open_dataset(spec, values.data_dir, options), values.limit
        split = dataset.choose_split(values.split, "test")
        examples = dataset.examples(split)
        try:
            first = list(itertools.islice(examples, 1))
        except InputError as error:
            if len(dataset.splits) > 1 or options.document_column:
                raise
            listing = _references_alone(spec, options, error)
            self.take(shared_ids([listing])[0], dataset.name, limit)
            self.references = listing.join(self.ids, dataset.name, limit)
            return

        self.name, self.split = dataset.name, (dataset, split)
        self.caption = dataset.name if split == UNSPLIT else f"the {split} split of {dataset.name}"
        chosen = dataset.sample(split, limit) if limit else itertools.chain(first, examples)
        if any(any(listing.digests) for listing in listings):
            chosen = map(self._note_digest, chosen)
        self.references = read_references(chosen, required=False)
        if not values.references and (needs_references or any(self.references.values())):
            require_references(self.references)
        self.every_id = self.ids = list(self.references)
        self.sampled = bool(limit) and dataset.count_examples(split, limit + 1) > limit
        if self.sampled and any(listing.ids is None for listing in listings):
            self.every_id = [example.id for example in dataset.examples(split)]

    def _note_digest(self, example: Example) -> Example:
        self.digests[example.id] = digest_document(example.text)
        return example


def _references_alone(spec: str, options: ReadOptions, error: InputError) -> Listing:
    """A table of references alone is no dataset, but it is all that a score needs."""
    try:
        listing = read_reference_file(user_path(spec), options)
    except InputError:
        raise error from None
    if listing.ids is None:
        raise error
    logger.info("Found no documents in %s, so only its references are read.", spec)
    return listing


def _allows_trained(split: str | None) -> bool:
    name = (split or "").lower()
    return SPLIT_NAMES.get(name, name) in ("train", UNSPLIT)


def _refuse_trained(listing: Listing[Prediction], ids: Sequence[str]) -> None:
    trained = {
        key for key, row in zip(listing.ids or (), listing.items, strict=True) if row.trained_on
    }
    if count := len(trained.intersection(ids)):
        raise InputError(
            f"The model behind {listing.source} was trained on {count:,} of these {len(ids):,} "
            "examples.\nSummarize and score --data=split:FILE, which is the held-out tenth, or "
            "give --split=train or --split=all to score these anyway."
        )


def _merge(groups: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Joins several files' references. Blanks are dropped, since they only keep lines aligned."""
    return tuple(text for group in groups for text in group if text.strip()) or ("",)
