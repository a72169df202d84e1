"""sumlab data"""

from absl import flags

from sumlab.data.audit import audit
from sumlab.data.jsonl import write_rows
from sumlab.data.rows import to_row
from sumlab.data.sources import open_dataset
from sumlab.errors import InputError

from . import shared_flags


def define(values: flags.FlagValues) -> None:
    shared_flags.define_examples(values, "audit them all")
    shared_flags.define_output(values, "With it, one split is converted instead of audited.")


def run(values: flags.FlagValues) -> None:
    dataset = open_dataset(shared_flags.required(values, "data"), values.data_dir)
    splits = [dataset.choose_split(values.split, "train")] if values.split else dataset.splits
    if values.output is not None:
        if len(splits) > 1:
            raise InputError(
                f"--output takes one split. Give --split as one of: {', '.join(splits)}."
            )
        rows = map(to_row, dataset.examples(splits[0], values.limit))
        write_rows(shared_flags.read_output(values), rows)
        return
    for split in splits:
        facts = audit(dataset, split, values.limit)
        print(f"{dataset.name}, {split}")
        for name, value in facts.items():
            if isinstance(value, dict):
                value = "  ".join(f"{key} {round(number, 1):g}" for key, number in value.items())
            print(f"  {name:<20} {'none' if value is None else value}")
