"""The columns that a study's main table can have, and a user's choice of columns and rows."""

import dataclasses
import difflib
import statistics
from collections.abc import Iterable, Iterator, Sequence

from sumlab.base.errors import InputError
from sumlab.metrics.outputs import NGRAM_NAMES
from sumlab.report import cells
from sumlab.report.cells import MISSING, SPEED, Groups, Row
from sumlab.runs.results import ROUGE_PARTS


@dataclasses.dataclass(frozen=True)
class Column:
    field: str
    header: str
    meaning: str = ""
    form: str = "z.2f"
    better: int = 0  # 1 if higher is better, -1 if lower is, and 0 if it is no contest.
    is_score: bool = False  # A score is shown with its spread over seeds.

    def values(self, rows: Sequence[Row]) -> list[float] | None:
        """The figure of each seed, or None unless all of them have one."""
        fields = ROUGE_PARTS if self.field == MEAN.field else (self.field,)
        rows = [row | row.get("cost", {}) for row in rows]
        if any(cells.mean(rows, field) is None for field in fields):
            return None
        return [statistics.fmean(row[field] for field in fields) for row in rows]

    def text(self, rows: Sequence[Row]) -> str:
        if self.is_score and (gap := cells.gap(rows)):
            return gap
        if (values := self.values(rows)) is None:
            return MISSING
        shown = [statistics.fmean(values)]
        # Seeds that share all their stages are one run, which has no spread to show.
        if self.is_score and len({str(row.get("stages") or id(row)) for row in rows}) > 1:
            shown.append(statistics.stdev(values))
        return "±".join(format(value, self.form).replace("e+", "e") for value in shown)


BITS = "validation_bits_per_byte"
PERCENTAGES = {
    column.field: column
    for column in (
        Column("duplicate_trigrams", "Dup", "duplicate trigrams", "z.1f", -1),
        Column("unknown_rate", "Unk", "unknown tokens", "z.1f", -1),
        Column("cutoff_rate", "Cut", "outputs cut off", "z.1f"),
        Column("source_truncated", "Src", "sources truncated", "z.1f"),
        Column("target_truncated", "Tgt", "training targets truncated", "z.1f"),
        Column("pretrain_target_truncated", "Pre", "pretraining targets truncated", "z.1f"),
    )
}
MEAN = Column("rouge", "Mean", "of ROUGE-1, ROUGE-2 and ROUGE-Lsum", better=1, is_score=True)
# Rows may validate on different examples, so none has the best number of bits.
_BITS_MEANING = "unsmoothed loss per byte, on the validation examples that chose the checkpoint"
_BITS = Column(BITS, "Bits", _BITS_MEANING, "z.3f")
_WORDS = Column("mean_words", "Words", "mean length of the outputs", "z.1f")
_ON_REQUEST = (
    MEAN,
    *(
        Column(f"novel_{name}", f"Novel-{n}", f"% of {n}-grams that are not in the article", "z.1f")
        for n, name in NGRAM_NAMES.items()
    ),
    Column("parameters", "Parameters", form=",.0f"),
    Column("flops", "FLOPs", "of training, estimated for full-length examples", ".2e"),
    Column(SPEED, "Summaries/s", "timed once, on whatever machine decoded them", ",.1f"),
)
_ANSWERS = "Ans, Sup, Joint: exact match and F1 × 100 of the answer, its supporting facts and both"


def usual_columns(rows: Sequence[Row]) -> list[Column]:
    """The scores, and the figures that help to read them."""
    scores = cells.score_headers(rows).items()
    columns = [
        Column(field, header, better=cells.better(rows, field), is_score=True)
        for field, header in scores
    ]
    # Only subword models have bits per byte, and a mostly empty column would waste its width.
    subwords = all(row.get("yardstick") or any(f.endswith(BITS) for f in row) for row in rows)
    return columns + _present([*[_BITS] * subwords, _WORDS, *PERCENTAGES.values()], rows)


def _present(columns: Iterable[Column], rows: Sequence[Row]) -> list[Column]:
    return [column for column in columns if any(column.values([row]) for row in rows)]


def legend(columns: Sequence[Column], groups: Groups) -> Iterator[str]:
    fields = {column.field for column in columns}
    kinds = {
        "ROUGE: F1 × 100": {*cells.ROUGE_HEADERS, "rougeSU4", MEAN.field},
        _ANSWERS: set(cells.ANSWER_HEADERS),
    }
    if scores := "; ".join(text for text, members in kinds.items() if fields & members):
        seeded = any(len(rows) > 1 and not cells.gap(rows) for rows in cells.each_system(groups))
        yield scores + ", mean ± sample standard deviation over seeds" * seeded
    if shares := [column for column in columns if column.field in PERCENTAGES]:
        yield "In %: " + ", ".join(f"{column.header} {column.meaning}" for column in shares)
    yield from (f"{c.header}: {c.meaning}" for c in columns if c.meaning and c not in shares)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choice:
    """What the tables should show. An empty choice leaves it to the study."""

    columns: Sequence[str] = ()  # Fields or headers.
    rows: Sequence[str] = ()  # Each is `LABEL`, `LABEL on DATASET` or `DATASET`, or a list of them.
    baseline: str | None = None  # The row that the others are tested against. None for the first.
    marks: bool = True  # Whether significant differences from the baseline are marked.
    examples: Sequence[str] = ()  # Ids that report.html must hold, besides its own selection.

    def pick_columns(self, rows: Sequence[Row]) -> list[Column]:
        usual = usual_columns(rows)
        if not self.columns:
            return usual
        offered = dict.fromkeys([*usual, *_present([_BITS, *_ON_REQUEST], rows)])
        known = {name: column for column in offered for name in (column.field, column.header)}
        folded = {name.casefold(): column for name, column in known.items()}
        for name in self.columns:
            if name.casefold() not in folded:
                headers = ", ".join(column.header for column in offered)
                raise InputError(f"{_unknown('column', name, known)}\nIt has: {headers}.")
        return list(dict.fromkeys(folded[name.casefold()] for name in self.columns))

    def pick_rows(self, groups: Groups) -> Groups:
        """The chosen rows in the given order, which also orders their datasets."""
        if not self.rows:
            return groups
        known: dict[str, dict[tuple[str, str], None]] = {}
        for dataset, systems in groups.items():
            for system in systems:
                for name in (system, f"{system} on {dataset}", dataset):
                    known.setdefault(name, {})[dataset, system] = None
        chosen: Groups = {}
        for name in (name for text in self.rows for name in _split(text, list(known))):
            for dataset, system in known[name]:
                chosen.setdefault(dataset, {})[system] = groups[dataset][system]
        return chosen

    def check_baseline(self, groups: Groups) -> None:
        if self.baseline is None:
            return
        rows = [rows[0] for rows in cells.each_system(groups)]
        own = [row for row in rows if row["system"] == self.baseline]
        if not own:
            raise InputError(_unknown("row", self.baseline, (row["system"] for row in rows)))
        if any(row.get("oracle") for row in own):
            raise InputError(
                f"{self.baseline!r} saw the references, so no row is tested against it. "
                "Choose a baseline that is no oracle."
            )


def _split(text: str, known: Sequence[str]) -> Iterator[str]:
    """The names in a list with commas. A label may have commas too, so the longest one wins."""
    parts = text.split(",")
    while parts:
        starts = [",".join(parts[:count]).strip() for count in range(len(parts), 0, -1)]
        name = next((start for start in starts if start in known), None)
        if name is None:
            meant = max(starts, key=lambda start: _nearest(start, known)[0])
            raise InputError(_unknown("row", meant, known))
        yield name
        del parts[: name.count(",") + 1]


def _nearest(name: str, known: Iterable[str]) -> tuple[float, str]:
    likeness = (
        (difflib.SequenceMatcher(None, name.casefold(), other.casefold()).ratio(), other)
        for other in known
    )
    return max(likeness, key=lambda pair: pair[0], default=(0, ""))


def _unknown(kind: str, name: str, known: Iterable[str]) -> str:
    return f"The table has no {kind} {name!r}. The nearest is {_nearest(name, known)[1]!r}."
