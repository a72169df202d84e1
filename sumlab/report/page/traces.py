"""Attention and p_gen for the page's examples. They are cached, so that a rebuild loads no JAX."""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sumlab.base.config import from_dict
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.decoding.summarizer import Trace, Tracer
from sumlab.metrics.predictions import Prediction
from sumlab.runtime import compilation, hosts
from sumlab.systems.models import open_summarizer, read_system

logger = logging.getLogger(__name__)

_MOST_WEIGHTS = 6  # The most attention weights that are kept for each word.
_LEAST_WEIGHT = 0.02  # Smaller weights are dropped, except for the largest of a word.

# By example: the page's `read` and `steps`, or None if decoding again gave another summary.
Traces = dict[str, dict[str, Any] | None]


def load_traces(
    stage: Path, examples: Sequence[Example], predictions: Mapping[str, Prediction]
) -> tuple[Traces, str | None]:
    """Traces a predict stage's summaries that have a p_gen. Also says why, if some are missing."""
    wanted = [example for example in examples if predictions[example.id].p_gen is not None]
    path = stage.parent.parent / "cache" / "traces" / f"{stage.name}.json"
    run = read_record(stage / "complete.json")["run"]
    traces: Traces = {}
    with contextlib.suppress(InputError, KeyError):  # What is absent or damaged is made again.
        if (record := read_record(path))["run"] == run:
            traces = record["traces"]
    if missing := [example for example in wanted if example.id not in traces]:
        # The other hosts write no report, so the search must keep to this one's devices.
        with hosts.alone():
            try:
                found = _trace(stage, missing)
            except InputError as error:
                return traces, "its model cannot be read. " + str(error).partition(". ")[0] + "."
        if found is None:
            return {}, "its model offers none."
        for example, trace in zip(missing, found, strict=True):
            same = trace.text == predictions[example.id].text
            traces[example.id] = thin(trace) if same else None
        write_record(path, {"run": run, "traces": traces})
    if differing := sum(traces[example.id] is None for example in wanted):
        return traces, f"decoding again changed {differing} of its {len(wanted)} summaries."
    return traces, None


def _trace(stage: Path, examples: Sequence[Example]) -> list[Trace] | None:
    record = read_record(stage / "stage.json")
    if not (parent := record["parents"].get("model")):
        return None
    folder = stage.with_name(parent["folder"])
    system = read_system(folder)
    # Stages that search differently share a model, whose own settings are only the first one's.
    settings = {"batch_size": system.search.batch_size, **record["settings"]["search"]}
    system = dataclasses.replace(system, search=from_dict(type(system.search), settings))
    with compilation.cached_in(stage.parent.parent / "cache" / "compiled"):
        summarizer = open_summarizer(folder, system)
        if not isinstance(summarizer, Tracer):
            return None
        logger.info("Tracing %d summaries of %s for the report", len(examples), stage.name)
        if not system.oracle:
            examples = [dataclasses.replace(example, references=()) for example in examples]
        return list(summarizer.trace(examples))


def thin(trace: Trace) -> dict[str, Any]:
    """A step is [start, end, p_gen, attention], and attention a list of [start, end, weight]."""
    steps = []
    gates: Sequence[float | None] = [None] * len(
        trace.words
    )  # A model that does not copy has no p_gen.
    if trace.p_gen_T is not None:
        gates = [round(float(p_gen), 2) for p_gen in trace.p_gen_T]
    for (start, end), attention_S, p_gen in zip(
        trace.words, trace.attention_TS, gates, strict=True
    ):
        heaviest = [
            [*trace.source[index], round(float(attention_S[index]), 2)]
            for rank, index in enumerate(np.argsort(-attention_S, kind="stable")[:_MOST_WEIGHTS])
            if rank == 0 or attention_S[index] >= _LEAST_WEIGHT
        ]
        if start < end:
            steps.append([start, end, p_gen, heaviest])
    return {"read": trace.source[-1][1], "steps": steps}
