"""Studies. The first line of each one's docstring is its table's title."""

from sumlab.base.errors import InputError, unknown
from sumlab.runs.study import Study

from .compare import compare
from .constrained import constrained
from .corpus import corpus
from .coverage import coverage
from .cross_lingual import cross_lingual
from .downstream import downstream
from .evidence import evidence
from .extractive import extractive
from .gap_sentences import gap_sentences
from .gsr import gsr
from .low_resource import low_resource
from .multi_document import multi_document
from .objective import objective
from .own_file import load_study
from .pegasus_pointer import pegasus_pointer
from .pegasus_vocab import pegasus_vocab
from .pointer_generator import pointer_generator
from .pointer_vocab import pointer_vocab
from .pretraining import pretraining
from .summary_level_gap import summary_level_gap
from .templates import templates
from .truncation import truncation
from .unified import unified

_POINTER = (pointer_generator, coverage, truncation, pointer_vocab)
_PEGASUS = (pretraining, gsr, objective, gap_sentences, pegasus_vocab, corpus, low_resource)
STUDIES: dict[str, Study] = {
    study.__name__: study
    for study in (
        compare,
        *_POINTER,
        *_PEGASUS,
        downstream,
        extractive,
        summary_level_gap,
        multi_document,
        evidence,
        constrained,
        unified,
        templates,
        cross_lingual,
        pegasus_pointer,
    )
}
_WORKDIR_FOLDERS = ("cache", "jobs", "models", "stages")


def find_study(name_or_path: str) -> tuple[str, Study]:
    """A study and its name, given one of `STUDIES`, FILE.py or FILE.py:FUNCTION."""
    if name_or_path in STUDIES:
        return name_or_path, STUDIES[name_or_path]
    file, _, function = name_or_path.rpartition(":")
    if name_or_path.endswith(".py"):
        file, function = name_or_path, ""
    elif not file.endswith(".py"):
        raise unknown("study", name_or_path, STUDIES)
    name, study = load_study(file, function)
    if name in STUDIES or name in _WORKDIR_FOLDERS:
        raise InputError(
            f"The tables of {file} would go to WORKDIR/{name}, which sumlab uses itself. "
            f"Rename the function {name}."
        )
    return name, study


def title(documented: object) -> str:
    return (documented.__doc__ or "").strip().partition("\n")[0]
