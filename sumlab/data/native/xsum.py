"""XSum's .summary and .data files, and the JSON file that splits them."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data import layout
from sumlab.data.dataset import SPLIT_NAMES
from sumlab.data.native import files as names
from sumlab.data.native.files import ExampleFiles, Texts, as_lines

_HEADING = re.compile(r"^[ \t]*\[(?:SN|XSUM)\]([A-Z-]+)\[(?:SN|XSUM)\][ \t]*$", re.MULTILINE)
# The BBC's sharing menu, which the usual copies of the dataset leave out too.
_MENU = frozenset(
    {
        "Share this with",
        "Email",
        "Facebook",
        "Messenger",
        "Twitter",
        "Pinterest",
        "WhatsApp",
        "Linkedin",
        "LinkedIn",
        "Copy this link",
        "These are external links and will open in a new window",
    }
)


class XSum(ExampleFiles):
    kind = "XSum files"

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        articles = [file for file in files if streams.format_suffix(file) in (".summary", ".data")]
        others = set(files).difference(articles) if articles else ()
        return articles + sorted(file for file in others if _is_split_file(file))

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        self.lists = [file for file in files if _is_split_file(file)]
        articles = sorted(set(files).difference(self.lists), key=str)
        if not self.lists:
            return names.group_by_folder(articles, root)
        if len(self.lists) > 1:
            raise InputError(f"Each of {layout.abridge(self.lists)} may give the splits. Keep one.")
        [file] = self.lists
        return names.group_by_lists(names.by_id(articles), self._listed_ids(file), file.name)

    def _listed_ids(self, file: Path) -> dict[str, list[str]]:
        streams.refuse_web_page(file)
        text = streams.read_text(file, self.options.encoding)
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError):
            stored = None
        if not isinstance(stored, dict) or not _holds_splits(stored):
            raise InputError(
                f'{file} is not a split file like {{"train": ["123", ...], "test": [...]}}.\n'
                "Download it again, or move it away to read all the articles as one split."
            )
        ids: dict[str, list[str]] = {split: [] for split in SPLIT_NAMES.values()}
        for split, listed in stored.items():
            ids[SPLIT_NAMES[split.lower()]] += map(str, listed)
        return ids

    def read_example(self, file: Path) -> Texts:
        _, *pieces = _HEADING.split(streams.read_text(file, self.options.encoding))
        sections = dict(zip(pieces[::2], pieces[1::2], strict=True))
        summary = sections.get("FIRST-SENTENCE", sections.get("INTRODUCTION"))
        if summary is None or "RESTBODY" not in sections or 2 * len(sections) != len(pieces):
            streams.refuse_web_page(file)
            raise InputError(
                f"{file} is not one XSum article, with one heading [SN]FIRST-SENTENCE[SN] or "
                "[XSUM]INTRODUCTION[XSUM] and one for RESTBODY.\n"
                "Copy it again or, if it is in another format, correct its suffix."
            )
        body = (line for line in sections["RESTBODY"].split("\n") if line.strip() not in _MENU)
        return (as_lines(body),), (as_lines(summary.split("\n")),)


def _is_split_file(file: Path) -> bool:
    return streams.format_suffix(file) == ".json" and "split" in file.name.lower()


def _holds_splits(stored: dict[str, object]) -> bool:
    return all(
        split.lower() in SPLIT_NAMES
        and isinstance(ids, list)
        and all(type(key) in (str, int) for key in ids)
        for split, ids in stored.items()
    )
