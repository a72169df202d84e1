"""The synonym sets of a WordNet database that is already on this computer.

NLTK's reader refuses folders outside its own search path and needs files that Debian's copy lacks.
Only the indexes and the lists of irregular forms are read here.
"""

import hashlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from sumlab.base.errors import InputError, needing_extra

Folder = Path | zipfile.Path

_SYSTEM_FOLDER = Path("/usr/share/wordnet")
_CURE = (
    "Install it with `apt-get install wordnet-base` or `python -m nltk.downloader wordnet`, "
    "or give --wordnet the folder that holds index.noun."
)

# The regular endings of each part of speech, each with what its base form has instead.
_ENDINGS = {
    "noun": {
        "s": [""], "ses": ["s"], "xes": ["x"], "zes": ["z"], "ches": ["ch"], "shes": ["sh"],
        "men": ["man"], "ies": ["y"],
    },
    "verb": {"s": [""], "ies": ["y"], "es": [""], "ed": ["e", ""], "ing": ["e", ""]},
    "adj": {"er": ["", "e"], "est": ["", "e"]},
    "adv": {},
}  # fmt: skip


class WordNet:
    """The database in `folder`, or else in the first of the usual places that has one."""

    def __init__(self, folder: Path | str | None = None) -> None:
        found = _find(folder)
        self._synsets: dict[tuple[str, str], list[str]] = {}
        self._bases: dict[tuple[str, str], list[str]] = {}
        for part in _ENDINGS:
            for fields in _rows(found / f"index.{part}"):
                # The word, its part of speech and its number of synsets; their offsets come last.
                if len(fields) < 7 or not fields[2].isdecimal():
                    raise InputError(f"{found / f'index.{part}'} is not a WordNet index.\n{_CURE}")
                self._synsets[part, fields[0]] = fields[-int(fields[2]) :]
            for form, *bases in _rows(found / f"{part}.exc"):
                self._bases.setdefault((part, form), []).extend(bases)
        nouns = _read(found / "index.noun")
        named = re.search(r"WordNet (\d[\d.]*) Copyright", nouns)
        self.version = named[1] if named else hashlib.sha256(nouns.encode()).hexdigest()[:8]

    def synsets(self, word: str) -> set[tuple[str, str]]:
        """The synsets of a lowercase word and of its base forms, in every part of speech."""
        return {
            (part, offset)
            for part in _ENDINGS
            for form in (word, *self._base_forms(part, word))
            for offset in self._synsets.get((part, form), ())
        }

    def _base_forms(self, part: str, word: str) -> list[str]:
        if (part, word) in self._bases:
            return self._bases[part, word]
        if len(word) <= 2 or word.endswith("ss"):
            return []
        guesses = (
            word.removesuffix(ending) + base
            for ending, bases in _ENDINGS[part].items()
            if word.endswith(ending)
            for base in bases
        )
        # Only the first, so that "hoping" is "hope" and not also "hop".
        return [guess for guess in guesses if (part, guess) in self._synsets][:1]


def _find(given: Path | str | None) -> Folder:
    for place in _usual_places() if given is None else [Path(given).expanduser()]:
        try:
            root: Folder = zipfile.Path(place) if place.is_file() else place
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read WordNet from {place}: {error}.\n{_CURE}") from None
        for folder in (root, root / "dict", root / "wordnet"):
            if (folder / "index.noun").is_file():
                return folder
    where = "was not found" if given is None else f"is not in {given}"
    raise InputError(f"Full METEOR needs WordNet, which {where}.\n{_CURE}")


def _usual_places() -> Iterator[Path]:
    if named := os.environ.get("WNSEARCHDIR"):
        yield Path(named)
    with needing_extra("meteor", "--meteor=full"):
        import nltk.data

    for root in nltk.data.path:
        yield from (Path(root, "corpora", name) for name in ("wordnet", "wordnet.zip"))
    yield _SYSTEM_FOLDER


def _rows(file: Folder) -> Iterator[list[str]]:
    """The fields of each line but those of the licence, which are indented."""
    rows = [line for line in _read(file).splitlines() if line[:1].strip()]
    if not rows:
        raise InputError(f"WordNet's {file} is empty.\n{_CURE}")
    return map(str.split, rows)


def _read(file: Folder) -> str:
    try:
        return file.read_bytes().decode()
    except (OSError, UnicodeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read WordNet's {file}: {error}.\n{_CURE}") from None
