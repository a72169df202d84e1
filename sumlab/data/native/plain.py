"""Reads plain text: a document in each .txt file, and perhaps its summary in another."""

import contextlib
import json
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data.dataset import SPLIT_NAMES
from sumlab.data.native.files import (
    ExampleFiles,
    Texts,
    as_lines,
    by_id,
    group_by_folder,
    stem_of,
    warn_of_unread,
)

_log = logging.getLogger(__name__)

_NOTICE = re.compile(r"readme|licen[cs]e|copying|notice|changelog", re.IGNORECASE)
_DOCUMENT = r"(?:news[ _])?articles?|documents?|docs?|texts?|sources?"
_SUMMARY = r"summary|summaries|references?|abstracts?|highlights|targets?"
_ROLE = rf"(?:(?P<summary>{_SUMMARY})|{_DOCUMENT})"
_ROLE_FOLDER = re.compile(_ROLE, re.IGNORECASE)
_ROLE_ENDING = re.compile(rf"(?:^|[._-]){_ROLE}$", re.IGNORECASE)
_COLUMN = re.compile(rf'\s*"?(?:id|{_ROLE})"?\s*', re.IGNORECASE)


class PlainText(ExampleFiles):
    kind = "plain text, a document in each .txt file"

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        texts = [file for file in files if streams.format_suffix(file) == ".txt"]
        return [f for f in texts if len(files) == 1 or is_not_notice(f)]

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        if corpora := [file for file in files if stem_of(file).lower() in SPLIT_NAMES]:
            if len({stem_of(file).lower() for file in corpora}) > 1:
                raise InputError(
                    f"{corpora[0]} seems to be a whole split, but a .txt file is one document.\n"
                    "If it has one a line, change its suffix to .source."
                )
            _log.warning(
                "Reading %s as one document. If it has one a line, change its suffix to .source.",
                min(corpora),
            )
        parts = {file: (*file.parent.relative_to(root).parts, stem_of(file)) for file in files}
        ids = self._pair(parts) or {file: "/".join(parts[file]) for file in files}
        return group_by_folder(ids, root, ids.__getitem__)

    def _pair(self, parts: Mapping[Path, Sequence[str]]) -> dict[Path, str]:
        """Fills in `targets` and gives the documents' ids, if any has a summary."""
        parsed = {file: _parse(parts[file]) for file in sorted(parts)}
        documents = {file: key for file, (key, is_summary) in parsed.items() if not is_summary}
        summaries = {file: key for file, (key, is_summary) in parsed.items() if is_summary}
        if set(documents.values()).isdisjoint(summaries.values()):
            # A lone executive_summary.txt is a document, but a folder of summaries is not.
            strays = [file for file in summaries if _parse([*parts[file][:-1], ""])[1]]
            if strays and documents:
                raise InputError(
                    f"{strays[0]} seems to be a summary, but no document has its name.\n"
                    "Name them alike, as articles/1.txt and summaries/1.txt, or give one folder."
                )
            return {}
        sources = by_id(documents, documents.__getitem__)
        targets = by_id(summaries, summaries.__getitem__)
        self.targets = {sources[key]: targets[key] for key in sources if key in targets}
        orphans = (targets[key] for key in targets if key not in sources)
        warn_of_unread(orphans, "a summary with no document of the same name")
        if bare := [file for file in documents if file not in self.targets]:
            _log.warning(
                "%d of %d documents have no summary, such as %s.", len(bare), len(sources), bare[0]
            )
        return documents

    def read_example(self, file: Path) -> Texts:
        self._refuse_rows(file)
        document = streams.read_text(file, self.options.encoding).strip()
        if file not in self.targets:
            return (document,), ()
        summary = streams.read_text(self.targets[file], self.options.encoding)
        return (document,), (as_lines(summary.split("\n")),)

    def _refuse_rows(self, file: Path) -> None:
        """Refuses a table in a .txt file, as spreadsheets save and as PubMed and arXiv come."""
        first = next(streams.read_lines(file, self.options.encoding), "").strip()
        suffix = None
        if sum(bool(_COLUMN.fullmatch(cell)) for cell in first.split("\t")) > 1:
            suffix = ".tsv"
        elif sum(bool(_COLUMN.fullmatch(cell)) for cell in re.split("[,;](?! )", first)) > 1:
            suffix = ".csv"
        elif first.startswith("{"):
            with contextlib.suppress(ValueError, RecursionError):
                suffix = ".jsonl" if json.loads(first) else None
        if suffix:
            raise InputError(f"{file} holds rows, not one document. Change its suffix to {suffix}.")


def is_not_notice(file: Path) -> bool:
    """False for a README, a licence and the like."""
    return not _NOTICE.fullmatch(stem_of(file))


def _parse(parts: Sequence[str]) -> tuple[str, bool]:
    """The path less the words that tell a document from a summary, and whether it is a summary."""
    *folders, stem = parts
    roles = [*map(_ROLE_FOLDER.fullmatch, folders), _ROLE_ENDING.search(stem)]
    kept = [folder for folder, role in zip(folders, roles, strict=False) if not role]
    key = "/".join(filter(None, [*kept, _ROLE_ENDING.sub("", stem)]))
    return key or "0", any(role["summary"] for role in roles if role)
