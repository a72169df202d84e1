"""Which column holds the document, the summary, the id and the query."""

import functools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from sumlab.base.errors import InputError
from sumlab.data import fields
from sumlab.data.options import ReadOptions

_log = logging.getLogger(__name__)

Role = Literal["document", "summary", "id", "query"]  # What a column holds.
Row = Mapping[str, Any]
# Each row comes with its place, such as "test.jsonl, line 3", which messages call `where`.
Rows = Iterator[tuple[str, Row]]

# The usual names of each role's column, in order of precedence.
USUAL: dict[Role, tuple[str, ...]] = {
    "document": ("document", "article", "text"),
    "summary": ("summary", "highlights", "abstract"),
    "id": ("id",),
    "query": ("query",),
}
# Columns that hold several texts to a row. They outrank the usual names.
PLURALS: dict[Role, str] = {"document": "documents", "summary": "references"}
# These count only in a row with no usual name, and only if it has just one of them.
_OTHERS: dict[Role, tuple[str, ...]] = {
    "document": (
        *("documents", "articles", "article_text", "source_text", "input_text", "full_text"),
        *("body", "content", "email_body", "dialogue", "dialog", "transcript", "report"),
        *("chapter", "story", "source", "src", "input", "description"),
    ),
    "summary": (
        *("references", "summaries", "summary_text", "abstract_text", "target_text", "highlight"),
        *("reference", "reference_summary", "gold_summary", "tldr", "subject_line"),
        *("target", "tgt", "output"),
    ),
}
# These hold a publisher, a teaser or an instruction as often as the document.
_VAGUE = ("source", "src", "input", "description")
# These need a flag: a model trained on titles by accident would look like a bad summarizer.
_TITLES = ("title", "headline", "headlines")
# These hold a class or a code as often as a summary.
_MAYBE_LABELS = ("target", "tgt", "output", "reference")
# Beside `summary`, one of these may be the reference, and `summary` some system's output.
_GOLD = (*USUAL["summary"], "reference", "reference_summary", "gold_summary", "target", "tgt")
_ROLES = {name: role for table in (USUAL, _OTHERS) for role in table for name in table[role]}
_PLAIN = frozenset((*USUAL, *PLURALS.values()))
_NUMBERED = re.compile(
    r"((?:(?:reference|ref|gold|human)_?)?summary|reference|ref|target|tgt|abstract|tldr)_?(\d\d?)"
)
_NUMBER = re.compile(r"[-+]?[\d.,]*\d%?|true|false", re.IGNORECASE)


@functools.lru_cache(maxsize=256)
def normal(name: str) -> str:
    """A column's name without regard to case, stray spaces, or what joins its words."""
    return re.sub(r"[\s_-]+", "_", name.replace("\ufeff", "").strip().casefold())


def role_of(name: str, options: ReadOptions) -> Role | None:
    """What a column of this name may hold, if anything."""
    if len(name) > 200:  # The search for a table's header passes whole documents as names.
        return None
    name = normal(name)
    named = {normal(given): role for given, role in flagged(options).items()}
    return named.get(name) or _ROLES.get(name) or ("summary" if _NUMBERED.fullmatch(name) else None)


@functools.lru_cache(maxsize=16)
def flagged(options: ReadOptions) -> dict[str, Role]:
    """The role of each column that a flag names."""
    named = {name: role for role in USUAL if (name := getattr(options, f"{role}_column"))}
    others = {name: role for name, role in named.items() if role != "summary"}
    return others | dict.fromkeys(options.summary_columns, "summary")


def is_plain(row: Row) -> bool:
    """Whether the row has only the standard names, so that its columns need no guessing."""
    return row.keys() <= _PLAIN


def list_fields(row: Row) -> str:
    """A row's first fields, for a message."""
    names = [" ".join(name.split())[:30] + " (null)" * (row[name] is None) for name in row]
    return ", ".join(filter(None, names[:12])) + ", ..." * (len(names) > 12) or "it has none"


class Columns:
    """Finds each role's column, row by row, and refuses a row that would change the choice."""

    def __init__(self, options: ReadOptions, head: Sequence[Row]) -> None:
        """`head` has the first rows, which tell what a column of a doubtful name holds."""
        self.named = {role: name for name, role in flagged(options).items()}
        self._summaries = options.summary_columns
        self._head = head
        self._settled: dict[str, str] = {}
        self._found: set[str] = set()
        self._keys: tuple[str, ...] = ()
        self._matches: dict[tuple[str, ...], list[str]] = {}
        # A column that a flag gives to one role is no candidate for another.
        self._taken = frozenset(map(normal, flagged(options)))
        self._labels = {key for key in head[0] if _holds_labels(key, head)}

    def find(self, row: Row, role: Role, where: str) -> str | None:
        """The row's key for a role. Its value may be null."""
        if role in self.named:
            return self._find_named(row, role, self.named[role], where)
        usual = self._present(row, USUAL[role], where)
        filled = [key for key in usual or self._guesses(row, role, where) if row[key] is not None]
        if not filled:
            return None
        key = filled[0]
        if len(filled) > 1 and not usual:
            raise InputError(
                f"{where}: the {role} could be in `{key}` or in `{filled[1]}`.\n"
                f"Choose with --{role}_column."
            )
        if role not in self._settled:
            self._refuse_rivals(role, key, where)
            self._settled[role] = key
            if not usual and normal(key) not in PLURALS.values():
                text = "%s: taking `%s` as the %s; --%s_column names another."
                _log.info(text, where, key, role, role)
        settled = self._settled[role]
        if key == settled or normal(key) == normal(settled):
            return key
        if role == "summary" and settled in usual and row[settled] is None:
            return None  # The row has no summary; the other column is something else.
        raise InputError(
            f"{where}: the {role} is in `{key}` here, but in `{settled}` in earlier rows.\n"
            f"Use one name throughout, or choose with --{role}_column."
        )

    def find_several(self, row: Row, where: str) -> list[str]:
        """The keys of references with a column each, named by flags or as summary1, summary2."""
        if len(self._summaries) > 1:
            named = (self._find_named(row, "summary", name, where) for name in self._summaries)
            return list(dict.fromkeys(filter(None, named)))
        if self._summaries or is_plain(row):
            return []
        numbered = _numbered(tuple(row), self._taken)
        if not numbered or not any(row[key] and key not in self._labels for *_, key in numbered):
            return []
        plain = self._present(row, USUAL["summary"], where) + self._guesses(row, "summary", where)
        others = [(normal(key), 1, key) for key in plain if row[key]]  # As in summary, summary2.
        stems, numbers, keys = zip(*sorted(others + numbered), strict=True)
        start = min(numbers[0], 1)
        counted = len(keys) == 1 or numbers == tuple(range(start, start + len(keys)))
        if len(set(stems)) > 1 or not counted:
            raise InputError(
                f"{where}: the summary could be in any of {', '.join(keys[:8])}.\n"
                "Give --summary_column, once for each column that holds a reference."
            )
        return list(keys)

    def find_chat(self, row: Row, where: str) -> list[fields.Turn] | None:
        """The turns of a row that has a chat in place of a document."""
        if "document" in self.named or is_plain(row):
            return None
        keys = self._present(row, fields.CHAT_COLUMNS, where)
        if not keys or self._present(row, (*USUAL["document"], PLURALS["document"]), where):
            return None
        return fields.read_turns(row[keys[0]], keys[0], where)

    def find_plain(self, row: Row, name: str, where: str) -> str | None:
        """The key of a column that has only this one name."""
        return next(iter(self._present(row, (name,), where)), None)

    def suggest_title(self, row: Row, where: str) -> None:
        """Tells of the flag when a row without a summary has something that could serve."""
        if "summary" not in self.named and (titles := self._present(row, _TITLES, where)):
            _log.info(
                "%s has no summary. To use its title, give --summary_column=%s.", where, titles[0]
            )

    def _guesses(self, row: Row, role: Role, where: str) -> list[str]:
        keys = self._present(row, _OTHERS.get(role, ()), where)
        return [key for key in keys if key not in self._labels]

    def _refuse_rivals(self, role: Role, key: str, where: str) -> None:
        """Refuses to choose `key` by its name if the first rows make another column as likely."""
        for other in self._head[0] if role in PLURALS else ():
            if normal(other) in (normal(key), *PLURALS.values(), *self._taken, *self._labels):
                continue
            if role == "summary":
                differs = any(row.get(other) not in (None, "", row.get(key)) for row in self._head)
                rival = differs and normal(other) in _GOLD
            else:
                rival = _outweighs(other, key, self._head)
            if rival:
                longer = "the longer " * (role == "document")
                raise InputError(
                    f"{where}: the {role} could be in `{key}` or in {longer}`{other}`.\n"
                    f"Choose with --{role}_column."
                )

    def _find_named(self, row: Row, role: Role, name: str, where: str) -> str | None:
        keys = [name] if name in row else _match(row, (normal(name),), where)
        if not keys and name not in self._found:
            raise InputError(
                f"{where}: there is no column `{name}`.\n"
                f"Set --{role}_column to one of: {list_fields(row)}."
            )
        self._found.add(name)
        return keys[0] if keys else None

    def _present(self, row: Row, names: tuple[str, ...], where: str) -> list[str]:
        if (keys := tuple(row)) != self._keys:  # Rows mostly have the keys of the one before.
            self._keys, self._matches = keys, {}
        if names not in self._matches:
            self._matches[names] = _match(row, [n for n in names if n not in self._taken], where)
        return self._matches[names]


@functools.lru_cache(maxsize=256)
def _numbered(keys: tuple[str, ...], taken: frozenset[str]) -> list[tuple[str, int, str]]:
    """The stem, number and key of each column such as summary1."""
    matches = ((_NUMBERED.fullmatch(normal(key)), key) for key in keys if normal(key) not in taken)
    return [(match[1], int(match[2]), key) for match, key in matches if match]


def _match(row: Row, names: Sequence[str], where: str) -> list[str]:
    """The row's keys for those of `names` that it has. An exact spelling outranks the others."""
    spellings: dict[str, list[str]] = {}
    for key in row:
        spellings.setdefault(normal(key), []).append(key)
    keys = []
    for name in names:
        if found := spellings.get(name):
            if len(found) > 1 and name not in found:
                raise InputError(f"{where}: both `{found[0]}` and `{found[1]}` occur. Rename one.")
            keys.append(name if name in found else found[0])
    return keys


def _holds_labels(key: str, head: Sequence[Row]) -> bool:
    """Whether a column that is named like a text holds numbers, classes or codes instead."""
    name = normal(key)
    role = role_of(key, ReadOptions())
    if role is None or name in (*PLURALS.values(), *USUAL[role]):
        return False
    values = [row[key] for row in head if row.get(key) not in (None, "")]
    if not values or any(isinstance(value, list | bytes) for value in values):
        return False
    texts = [value.strip() for value in values if isinstance(value, str)]
    if sum(not _NUMBER.fullmatch(text) for text in texts) < len(values) / 2:  # Such as NA.
        return True
    if name not in _MAYBE_LABELS or max(map(len, texts)) > 30:
        return False
    kinds, count = len(set(texts)), len(texts)
    if all(text.isascii() and " " not in text for text in texts):
        return 1 < kinds < count or count >= 5
    return count >= 6 and 1 < kinds <= count / 2


def _outweighs(other: str, key: str, head: Sequence[Row]) -> bool:
    """Whether `other` has so much more prose than `key` that it could be the document."""
    role = role_of(other, ReadOptions())
    if role not in (None, "document") or normal(other) in _TITLES:
        return False
    sure = normal(key) in ("document", "documents", "article")
    theirs, ours = (sum(_prose(row.get(name)) for row in head) for name in (other, key))
    if sure and role is None:  # A column so named loses only if it has no prose at all.
        return ours == 0 and theirs > 100 * len(head)
    return theirs > ours * (1 if normal(key) in _VAGUE else 2 if sure else 1.5)


def _prose(value: Any) -> int:
    """The length of a value's text, unless it is a code or an address, which has no spaces."""
    if isinstance(value, list):
        return sum(len(item) for item in value if isinstance(item, str) and _prose(item))
    return len(value) if isinstance(value, str) and (" " in value or not value.isascii()) else 0
