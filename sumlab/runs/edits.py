"""Says which stages an edit of the user's code makes run again, or lets their results stand.

For each class, a workdir's code.json remembers the digest that it last ran with, and the digest
before its latest edit. Keeping the results makes the new digest stand for that one in all keys.
"""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import filelock

from sumlab.base.formats import write_record
from sumlab.base.own_code import Code
from sumlab.runs.stage import Stage, lineage
from sumlab.runs.workspace import CODE, Workspace, read_code
from sumlab.runtime import hosts

logger = logging.getLogger(__name__)

KEEP_HELP = "Say that the last edit of your own code changes no result, so that none is redone."


def review_edits(results: Iterable[Stage], workspace: Workspace, *, keep: bool = False) -> None:
    """Called once at a launch, before any stage runs. The jobs only read what this records."""
    stages = [stage for result in results for stage in lineage(result)]
    if not _codes(stages):
        return

    def update() -> dict[str, str]:
        workspace.root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(workspace.root / f".{CODE}.lock"):
            record = read_code(workspace.root)
            workspace.kept = record["kept"]
            _review(stages, record, workspace, keep)
            write_record(workspace.root / CODE, record)
        return record["kept"]

    workspace.kept = hosts.from_leader(update)


def foresee_edits(results: Iterable[Stage], root: Path) -> None:
    """Warns in a dry run, which reads no data and so cannot tell which stages are finished."""
    stages = [stage for result in results for stage in lineage(result)]
    if edited := _edited(stages, read_code(root)):
        _announce(edited, [stage for stage in stages if _runs(stage, edited)])


def _review(
    stages: Sequence[Stage], record: dict[str, Any], workspace: Workspace, keep: bool
) -> None:
    kept, ran, before = record["kept"], record["ran"], record["before"]
    edited = _edited(stages, record)
    if not edited:  # The launch that first saw an edit may have been stopped, to keep the results.
        edited = {code: before[code.name] for code in _codes(stages) if code.name in before}
    if keep:  # With no record, the stages are those of a sumlab that keyed no code.
        edited |= {code: "" for code in _codes(stages) if code.name not in ran}
    redone = [stage for stage in stages if _runs(stage, edited) and not workspace.has(stage)]
    if redone and keep:
        kept |= {code.digest: earlier for code, earlier in edited.items()}
        logger.info("Keeping the results from before the edit of %s.", _names(edited))
    elif redone:
        _announce(edited, redone)
    for code in _codes(stages):
        ran[code.name] = kept.get(code.digest, code.digest)
        before.pop(code.name, None)
        if code in edited and redone and not keep:
            before[code.name] = edited[code]


def _edited(stages: Sequence[Stage], record: dict[str, Any]) -> dict[Code, str]:
    """The code that differs from its last run's, with the digest that it had then."""
    return {
        code: record["ran"][code.name]
        for code in _codes(stages)
        if code.name in record["ran"]
        and record["ran"][code.name] != record["kept"].get(code.digest, code.digest)
    }


def _codes(stages: Iterable[Stage]) -> list[Code]:
    return list(dict.fromkeys(code for stage in stages for code in stage.own_code()))


def _runs(stage: Stage, edited: Iterable[Code]) -> bool:
    return not set(edited).isdisjoint(_codes(lineage(stage)))


def _announce(edited: Iterable[Code], redone: Sequence[Stage]) -> None:
    logger.warning(
        "The code of %s has changed, so these stages run again: %s.\n"
        "If the edit changes no result, give --keep_results once. The old results are still there.",
        _names(edited),
        "; ".join(dict.fromkeys(f"{stage.name} on {stage.data}" for stage in redone)),
    )


def _names(codes: Iterable[Code]) -> str:
    return ", ".join(dict.fromkeys(code.name.partition(":")[2] for code in codes))
