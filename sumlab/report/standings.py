"""The tables that weigh systems against each other: their paired differences, and their costs."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from sumlab.report import cells
from sumlab.report.cells import MISSING, NAME_HEADERS, Groups, Row, Table
from sumlab.runs.results import ROUGE_PARTS, paired

SPEED = "summaries_per_second"

_DIFFERENCES = (
    "Mean: of ROUGE-1, ROUGE-2 and ROUGE-Lsum. Over next: the lead over the row below, with its "
    "95% interval in a paired bootstrap of the examples. * marks one that leaves out 0. "
    "`sumlab compare` tests any pairs, with p-values and Holm's correction."
)
_FLOPS = "FLOPs: of all the stages behind one seed, estimated for full-length examples"
_FROZEN = (
    "Frozen: a pretrained encoder's parameters. Its pass over the examples counts among the "
    "FLOPs, and its pretraining does not"
)
_SPEED = (
    "Summaries/s: timed once, after the first batches, on whatever machine decoded them and "
    "beside whatever else it ran"
)


def is_ranked(rows: Sequence[Row]) -> bool:
    return bool(rows[0].get("ranked") and not rows[0].get("oracle") and not cells.gap(rows))


def differences(groups: Groups, pairs: Sequence[Row]) -> Table:
    def block(dataset: str, systems: dict[str, list[Row]]) -> Iterator[list[str]]:
        means = {
            name: statistics.fmean(row[part] for row in rows for part in ROUGE_PARTS)
            for name, rows in systems.items()
        }
        order = sorted(means, key=lambda name: -means[name])
        for name, below in zip(order, [*order[1:], ""], strict=True):
            lead = [MISSING, MISSING]
            if found := paired(pairs, dataset, (name, below), "rouge"):
                mean, low, high = found
                lead = [f"{mean:+z.2f}{'*' * (low > 0)}", f"[{low:+z.2f}, {high:+z.2f}]"]
            yield [name, dataset, f"{means[name]:.2f}", *lead]

    return Table(
        title="Ranking, with paired tests",
        header=[*NAME_HEADERS, "Mean", "Over next", "95% interval"],
        blocks=[list(block(*item)) for item in cells.select(groups, is_ranked).items()],
        details=[_DIFFERENCES],
    )


def costs(groups: Groups) -> Table:
    def of_training(field: str) -> Callable[[list[Row]], float | None]:
        return lambda rows: rows[0].get("cost", {}).get(field)

    groups = cells.select(groups, lambda rows: "cost" in rows[0] or SPEED in rows[0])
    columns = [  # Header, value, format, legend.
        ("Parameters", of_training("parameters"), ",", None),
        ("Frozen", of_training("frozen_parameters"), ",", _FROZEN),
        ("FLOPs", of_training("flops"), ".2e", _FLOPS),
        ("Summaries/s", lambda rows: cells.mean(rows, SPEED), ",.1f", _SPEED),
    ]
    systems = cells.each_system(groups)
    columns = [column for column in columns if column[0] == "FLOPs" or any(map(column[1], systems))]

    def line(rows: list[Row]) -> Iterator[str]:
        for _, read, form, _ in columns:
            yield MISSING if (x := read(rows)) is None else format(x, form).replace("e+", "e")

    timed = columns[-1][0] != "FLOPs"
    return Table(
        title="Cost of training" + " and of decoding" * timed,
        header=[*NAME_HEADERS, *(header for header, *_ in columns)],
        blocks=cells.lines(groups, line),
        details=[legend for *_, legend in columns if legend],
    )
