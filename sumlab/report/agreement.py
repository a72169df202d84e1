"""The table of how well each metric agrees with the ratings of a study's summaries."""

from sumlab.report.cells import MISSING, Row, Table

TITLE = "Agreement with the ratings"


def agreement_table(found: Row) -> Table:
    """`found` is one entry of `agreement` in results.json."""
    ours, published = found["correlations"], found.get("published", {})
    aspects = list(dict.fromkeys(aspect for by_aspect in ours.values() for aspect in by_aspect))

    def measured(values: list[float] | None) -> str:
        return f"{values[0]:z.3f} [{values[1]:z.2f}, {values[2]:z.2f}]" if values else MISSING

    def cited(value: float | None) -> str:
        return MISSING if value is None else f"{value:.3f}"

    return Table(
        name="agreement",
        title=TITLE,
        header=["Metric", "From", *map(str.capitalize, aspects)],
        blocks=[
            [[m, found["dataset"], *(measured(ours[m].get(a)) for a in aspects)] for m in ours],
            [[m, "published", *(cited(published[m].get(a)) for a in aspects)] for m in published],
        ],
        details=[
            f"Spearman's correlation among {found['systems']} systems on one example, averaged "
            f"over those of {found['count']:,} examples on which the ratings differ, with a 95% "
            "bootstrap interval. A metric for which lower is better is negated.",
            *found.get("notes", ()),
        ],
    )
