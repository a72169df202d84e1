"""Asks what it costs in ROUGE to force keywords into a summary.

    sumlab run --study=constrained --scale=cpu --workdir=runs

Decoding takes a quarter of an hour on one core. Unless the workdir has the pointer + coverage model
of `pointer_generator`, training it takes 50 minutes more.

At `cpu` scale three TextRank words raise ROUGE-1 on CNN/DailyMail from 37.96 to 38.74, still below
lead-3's 39.97. It has not been run at `paper` scale. See docs/results/constrained.md.
"""

from collections.abc import Iterator

from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes.pointer_generator import pointer_coverage
from .common import datasets, sampled

_COUNT, _ORIGIN = "search.keywords", "search.keywords_from"
_LABELS = {"source": "{} TextRank word{}", "reference": "{} reference word{} (oracle)"}
_PUBLISHED = {
    (0, "source"): "grid_blog2018:pointer-generator",
    (3, "source"): "pointer-generator + grid beam search, 3 TextRank words",
    (3, "reference"): "pointer-generator + grid beam search, 3 reference words",
}
_NOTE = (
    "Every row decodes the same model. A word that the model cannot write gives way to the next."
)


def constrained(setup: Setup) -> Iterator[Cell]:
    """Pointer + coverage, with keywords that grid beam search makes it write."""
    counts = setup.sweep(_COUNT, (0, 1) if setup.scale == "test" else (0, 1, 2, 3))
    rows = [(count, "source") for count in counts] + [(max(counts), "reference")] * any(counts)
    for data in datasets(setup, "cnn_dailymail"):
        result = evaluate(pointer_coverage(setup.scale, data), data, sampled(setup, "test"))
        for count, origin in rows:
            words = _LABELS[origin].format(count, "s" * (count > 1))
            yield Cell(
                system=words if count else "no constraints",
                result=result,
                swept={_COUNT: count, _ORIGIN: origin},
                published=_PUBLISHED.get((count, origin)),
                x=("Keywords", count),
                series=f"from the {origin}",
                notes=(_NOTE,),
            )


if __name__ == "__main__":
    launch(__spec__)
