"""sumlab data: audits a dataset, or converts one of its splits to JSON Lines."""

import dataclasses
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from sumlab.base.errors import InputError
from sumlab.data.audit import Yardstick, audit
from sumlab.data.dataset import Dataset
from sumlab.data.jsonl import write_rows
from sumlab.data.rows import to_row

from ..cli import launch
from . import shared_flags

logger = logging.getLogger("sumlab.data")

_SIZES = {
    "source_length": "Count documents of more tokens as truncated.",
    "target_length": "Count summaries of more tokens as truncated.",
    "vocab_size": "Count all but so many of the most frequent training words as OOV.",
}
_AUDIT_FLAGS = (*_SIZES, "model", "other_splits", "json")


def define(values: flags.FlagValues) -> None:
    shared_flags.define_examples(values, "audit them all")
    shared_flags.define_output(values, "With it, one split is converted instead of audited.")
    for name, text in _SIZES.items():
        flags.DEFINE_integer(name, getattr(Yardstick, name), text, 1, flag_values=values)
    text = "A trained model, whose tokenizer, vocabulary and limits then apply."
    flags.DEFINE_string("model", None, text, flag_values=values)
    text = "With --split, read the others too, for overlap and OOV; --noother_splits does not."
    flags.DEFINE_bool("other_splits", True, text, flag_values=values)
    flags.DEFINE_bool("json", False, "Print the audit as one JSON object.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    dataset = shared_flags.open_data(values, needs_references=True)
    splits = [dataset.choose_split(values.split, "train")] if values.split else dataset.splits
    if values.output is None:
        _audit(values, dataset, splits)
    else:
        _convert(values, dataset, splits)


def _convert(values: flags.FlagValues, dataset: Dataset, splits: Sequence[str]) -> None:
    if len(splits) > 1:
        raise InputError(f"--output takes one split. Give --split as one of: {', '.join(splits)}.")
    if given := [name for name in _AUDIT_FLAGS if values[name].present]:
        raise InputError(f"--{given[0]} is for the audit, which --output replaces. Drop one.")
    output = shared_flags.read_output(values, is_data=True)
    write_rows(output, map(to_row, dataset.sample(splits[0], values.limit)))


def _audit(values: flags.FlagValues, dataset: Dataset, splits: Sequence[str]) -> None:
    yardstick = _read_yardstick(values)
    read = dataset.splits if values.other_splits else splits
    if len(read) > len(splits):
        logger.info("Reading the other splits too, for overlap and OOV; --noother_splits does not.")
    found = audit(dataset, read, values.limit, yardstick)
    report = {split: found[split] for split in splits}
    if values.json:
        settings = {name: getattr(yardstick, name) for name in _SIZES}
        settings |= {"model": values.model, "limit": values.limit}
        print(json.dumps({"dataset": dataset.name, **settings, "splits": report}))
        return
    for split, facts in report.items():
        print(f"{dataset.name}, {split}")
        remarks = _remarks(facts, yardstick, values.limit)
        for name, value in facts.items():
            if name == "count":
                print(*_count_lines(facts, values.limit), sep="\n")
            elif name not in ("official_count", "oov_exact", "ids"):
                print(_line(name, value, remarks.get(name)))
                if name in facts["ids"]:
                    print(_line("  such as", ", ".join(map(repr, facts["ids"][name]))))


def _read_yardstick(values: flags.FlagValues) -> Yardstick:
    given: dict[str, Any] = {name: values[name].value for name in _SIZES if values[name].present}
    if values.model is None:
        return Yardstick(**given)
    if "vocab_size" in given:
        raise InputError("--model brings its own vocabulary. Drop --vocab_size.")
    return dataclasses.replace(_yardstick_of(shared_flags.required_path(values, "model")), **given)


def _yardstick_of(model: Path) -> Yardstick:
    """The tokenizer of a trained model, and the limits that it was trained with."""
    from sumlab.systems.models import read_system
    from sumlab.text.vocab import load_tokenizer
    from sumlab.text.word_vocab import WordTokenizer

    training = read_system(model).training
    tokenizer: Any = load_tokenizer(model)
    words = isinstance(tokenizer, WordTokenizer)
    return Yardstick(
        source_length=training.source_length,
        target_length=training.target_length,
        vocab_size=tokenizer.size,
        vocabulary=tokenizer.ids if words else set(range(tokenizer.size)) - {tokenizer.unknown_id},
        encode=None if words else tokenizer.encode,
        source_end=not words,
        target_end=True,
    )


def _count_lines(facts: Mapping[str, Any], limit: int | None) -> Iterator[str]:
    count, official = facts["count"], facts["official_count"]
    yield _line("count", count)
    if official is None:
        return
    if count == limit:
        verdict = None  # The split may go on.
    elif count == official:
        verdict = "the same"
    else:
        verdict = f"{abs(count - official):,} {'fewer' if count < official else 'more'} here"
    yield _line("official_count", official, verdict)


def _remarks(facts: Mapping[str, Any], yardstick: Yardstick, limit: int | None) -> dict[str, str]:
    unit = "subwords" if yardstick.encode else "tokens"
    if facts["oov_percent"] is None:
        vocabulary = "needs a train split or --model"
    elif yardstick.vocabulary is None:
        rows = f" of a sample of {limit:,} rows" if limit else ""
        vocabulary = f"outside the top {yardstick.vocab_size:,} training words{rows}"
    else:
        vocabulary = "outside the model's vocabulary"
    return {
        "truncated_percent": f"at {yardstick.source_length} and {yardstick.target_length} {unit}",
        "oov_percent": vocabulary + ("" if facts["oov_exact"] else "; estimated"),
    }


def _line(name: str, value: Any, remark: str | None = None) -> str:
    if isinstance(value, dict):
        digits = 2 if name.endswith("percent") else 1
        value = "  ".join(
            f"{key} {'none' if number is None else format(round(number, digits), '.12g')}"
            for key, number in value.items()
        )
    return f"  {name:<20} {'none' if value is None else value}" + (
        f"  ({remark})" if remark else ""
    )


if __name__ == "__main__":
    launch(__spec__)
