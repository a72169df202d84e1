"""Gap-sentence selection, as a function and as a whole command."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.job import Entry, Job, digests
from benchmarks.ours import data
from pegasus_gsg.gaps import GapConfig, read_sentences, select_gaps

_RATIO = 0.3


def prepare(job: Job) -> dict[str, str]:
    examples = data.articles(job)
    sample = examples[: 16 if job.quick else 300]
    sentences = [read_sentences(example.text, GapConfig()) for example in sample]
    work = {"ids": [e.id for e in sample], "sentences": sentences, "split_size": len(examples)}
    return data.publish(
        job,
        work,
        f"{len(sample)} articles of {statistics.fmean(map(len, sentences)):.0f} sentences on "
        f"average, and all {len(examples):,} for the whole process.",
    )


def independent(job: Job) -> Entry:
    return _entry(job, "ind_orig")


def sequential(job: Job) -> Entry:
    return _entry(job, "seq_orig")


def whole_process(job: Job) -> Entry:
    work, output = job.read("work"), job.folder / "gaps.jsonl"
    command = [Path(sys.executable).with_name("sumlab"), "gaps", f"--data={job.data}"]
    command += [f"--split={data.SPLIT}", "--strategy=ind_orig", f"--ratio={_RATIO}"]
    command += [f"--output={output}", *[f"--limit={data.QUICK_EXAMPLES}"] * job.quick]

    def outputs(_: object) -> dict[str, str]:
        with output.open(encoding="utf-8") as lines:
            selected = {row["id"]: row["selected"] for row in map(json.loads, lines)}
        assert len(selected) == work["split_size"]
        return {"digests": digests(selected[name] for name in work["ids"])}

    return Entry(
        run=lambda: subprocess.run(command, check=True),
        units=work["split_size"],
        outputs=outputs,
        in_child=True,
    )


def _entry(job: Job, strategy: str) -> Entry:
    documents, config = job.read("work")["sentences"], GapConfig(strategy=strategy, ratio=_RATIO)
    return Entry(
        run=lambda: [select_gaps(sentences, config) for sentences in documents],
        units=len(documents),
        outputs=lambda found: {"digests": digests(found)} if strategy == "ind_orig" else {},
    )
