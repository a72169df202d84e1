"""Which split of a dataset serves which purpose."""

import re

from sumlab.data.dataset import UNSPLIT, Dataset
from sumlab.errors import InputError


def training_split(dataset: Dataset) -> str:
    if "train" in dataset.splits:
        return "train"
    if len(dataset.splits) == 1 and not _is_test(dataset.splits[0]):
        return dataset.splits[0]
    raise InputError(
        f"{dataset.name} has no train split, only {', '.join(dataset.splits)}. "
        "Add one, or give a single file whose name tells no split."
    )


def validation_split(dataset: Dataset) -> str | None:
    """None if validation examples have to be held out from the training split."""
    return "validation" if {"train", "validation"} <= set(dataset.splits) else None


def held_out_splits(dataset: Dataset) -> list[str]:
    """Those that a model which trains on the dataset must not see, the test splits first."""
    return [*filter(_is_test, dataset.splits), *filter(None, [validation_split(dataset)])]


def _is_test(split: str) -> bool:
    return "test" in re.split("[^a-z]+", split.lower())


def check_unseen(dataset: Dataset, split: str) -> None:
    """Refuses to pass off a model's training examples as another split."""
    if split != "train" and dataset.splits in ((UNSPLIT,), (split,)):
        raise InputError(
            f"{dataset.name} has one split only, so a model would be scored on its training data. "
            f"Give a folder with train and {split} files, or a file whose name tells no split."
        )
