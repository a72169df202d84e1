"""What a dry run prints: each stage's memory, hours and disk on some devices, and its data's state.

Every figure comes from a formula, so this imports no JAX.
"""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sumlab.base.config import unusual_values
from sumlab.base.formats import FORMAT_VERSION
from sumlab.data import known
from sumlab.decoding.config import SearchConfig
from sumlab.runs.data_state import data_state
from sumlab.runs.estimates import Estimate, estimate, number_stages, vocab_size
from sumlab.runs.fitting import chosen, memory_of, plan_fit, room_on, shortfall
from sumlab.runs.given import Given
from sumlab.runs.memory import search_memory
from sumlab.runs.predict import Predict
from sumlab.runs.preparations import later_data
from sumlab.runs.records import Record
from sumlab.runs.stage import Stage, planned_key
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace
from sumlab.runtime.devices import CPU, Devices
from sumlab.training.config import Choice

# The share of the peak that matrix products are assumed to reach. Levanter and llm-foundry publish
# 35 to 40% for Transformers of PEGASUS's size.
UTILISATION = 0.35
_BANDWIDTH_USED = 0.5
# On an accelerator, a recurrent step's dozen small kernels take this long, however few its rows.
_SERIAL_SECONDS = 20e-6
_CHECKPOINTS = 3  # The best, the latest, and one that is being written.
_PREFIXES = ("", "k", "M", "G", "T", "P", "E", "Z", "Y")


def forecast(results: Sequence[Stage], workspace: Workspace, devices: Devices) -> Record:
    """Each distinct stage in running order, and the totals. What is not known is None."""
    numbered = number_stages(results)
    later = later_data(results, workspace)
    stages, counted = [], set()
    for number, stage in numbered.values():
        state = data_state(stage, workspace, later)
        row: Record = {
            "number": number,
            "name": stage.name,
            "kind": stage.kind,
            "data": stage.data,
            "after": [numbered[planned_key(parent)][0] for parent in stage.parents.values()],
            "settings": list(_spell(stage.settings(unusual_values))),
            "data_ready": state.ready,
            "data_command": state.command,
            "hours": None,
            "disk_gb": 0.0,
        }
        if isinstance(stage, Train):
            row |= _training(stage, devices)
        elif isinstance(stage, Predict) and isinstance(stage.model, Train | Given):
            row |= _decoding(stage, stage.model, devices)
        # Stages that read the same features keep one copy.
        if state.disk_bytes and state.place not in counted:
            counted.add(state.place)
            row["disk_gb"] += state.disk_bytes / 1e9
        stages.append(row)
    device = {"kind": devices.name, "count": devices.number} if devices.kind else None
    return {
        "format_version": FORMAT_VERSION,
        "device": device and device | {"memory_gb": devices.memory / 1e9},
        "stages": stages,
        "totals": _totals(stages, devices),
    }


def _training(stage: Train, devices: Devices) -> Record:
    ids = vocab_size(stage) or 0
    fit = plan_fit(stage, ids, devices)
    row: Record = fit.choice._asdict() | {"memory_per_device_gb": None, "fits": None}
    if not (found := estimate(stage := chosen(asked := stage, fit.choice))):
        return row
    config, parts = stage.config.training, memory_of(stage, ids, devices.number) or {}
    row |= _sizes(found, parts, fit.room)
    if not fit.fits:
        row["shortfall"] = shortfall(asked.config.training, fit)
    whole = memory_of(chosen(stage, Choice("float32", "data_parallel", 1, False)), ids, 1) or {}
    row["disk_gb"] = 4 * found.parameters / 1e9
    row["checkpoints_gb"] = _CHECKPOINTS * (row["disk_gb"] + whole.get("optimizer", 0) / 1e9)
    if devices.kind:
        serial = 0
        for phase in config.phases():
            cost = stage.cost(ids, phase.source_length, phase.target_length)
            serial += (cost.serial_steps if cost else 0) * (phase.stop - phase.start)
        serial *= (4 if fit.choice.rematerialize else 3) * fit.choice.microbatches
        waiting = 0 if devices.name == CPU else serial * _SERIAL_SECONDS
        row |= _time(found.flops, waiting, fit.choice.precision, devices)
    return row


def _decoding(stage: Predict, model: Train | Given, devices: Devices) -> Record:
    system, ids = model.config if isinstance(model, Train) else model.system(), vocab_size(model)
    search, config = system.search, system.training
    if isinstance(search, SearchConfig):
        cost = system.cost(
            ids or 0, search.source_length or config.source_length, search.max_length
        )
        parts, steps = cost and search_memory(cost, search, devices.number), search.max_length
        found = estimate(stage)
    elif isinstance(model, Train):  # Choosing sentences costs no more than a forward pass.
        lean = dataclasses.replace(config, batch_size=search.batch_size, microbatches=1)
        model = dataclasses.replace(model, config=dataclasses.replace(system, training=lean))
        model = chosen(model, Choice("float32", "data_parallel", 1, True))
        held, steps = memory_of(model, ids or 0, devices.number), 1
        parts = held and {"weights": held["weights"], "search": held["activations"]}
        cost = model.cost(ids or 0, config.source_length, config.target_length)
        frozen = model.frozen_cost()
        found = cost and Estimate(cost.parameters, cost.flops + (frozen.flops if frozen else 0))
    else:
        return {}
    if not (found and parts):
        return {}
    row: Record = {"precision": search.precision, "layout": search.layout}
    row |= _sizes(found, parts, room_on(devices))
    counts = known.official_counts(known.identify(stage.data) or "") or {}
    count = min(filter(None, [stage.config.count, counts.get(stage.config.split)]), default=None)
    if devices.kind and count:
        # Each step of a search reads the weights and the state once.
        reading = sum(parts.values()) / (_BANDWIDTH_USED * devices.kind.terabytes_per_second * 1e12)
        waiting = math.ceil(count / search.batch_size) * steps * reading
        row |= _time(count * found.flops, waiting, search.precision, devices) | {"examples": count}
    return row


def _sizes(found: Estimate, parts: Mapping[str, float], room: float) -> Record:
    return {
        "parameters": found.parameters,
        "vocabulary_counted": found.vocabulary_known,
        "flops": found.flops,
        "memory_per_device_gb": sum(parts.values()) / 1e9,
        "memory_parts_gb": {name: part / 1e9 for name, part in parts.items()},
        "fits": sum(parts.values()) <= room if math.isfinite(room) else None,
    }


def _time(flops: float, waiting: float, precision: str, devices: Devices) -> Record:
    """The arithmetic's time, or the seconds of `waiting` if they are more."""
    assert devices.kind is not None
    peak = devices.kind.tflops * 1e12 * devices.number
    halved = devices.bfloat16 and precision == "float32"
    seconds = max(flops / (UTILISATION * peak / (1 + halved)), waiting)
    return {"hours": seconds / 3600, "utilisation": flops / seconds / peak}


def _totals(stages: Sequence[Record], devices: Devices) -> Record:
    def each(field: str, rows: Sequence[Record] = stages) -> list[Any]:
        return [row[field] for row in rows if row.get(field) is not None]

    trainings = [row for row in stages if row["kind"] == Train.kind]
    hours = sum(each("hours")) if devices.kind else None
    return {
        "flops": sum(each("flops", trainings)),
        "hours": hours,
        "device_hours": hours and hours * devices.number,
        "memory_per_device_gb": max(each("memory_per_device_gb"), default=None),
        "disk_gb": sum(each("disk_gb")) + max(each("checkpoints_gb"), default=0),
        "fits": all(each("fits")) if devices.kind else None,
        "data_ready": all(each("data_ready")),
    }


def describe(plan: Record) -> Iterator[str]:
    """The lines of a forecast, for people to read."""
    stages, totals, device = plan["stages"], plan["totals"], plan["device"]
    for row in stages:
        after = "".join(f", after {number}" for number in row["after"])
        yield f"{row['number']:>3}. {row['name']} on {row['data']}{after}"
        yield from (f"     {line}" for line in _details(row, bool(device)) if line)
    if totals["memory_per_device_gb"] is not None:
        trainings = [row for row in stages if row["kind"] == Train.kind]
        costed = sum("flops" in row for row in trainings)
        yield (
            f"Total: {_scientific(totals['flops'])} FLOPs of training in "
            + (f"{costed} of " if costed < len(trainings) else "")
            + f"{len(trainings)} stage{'' if len(trainings) == 1 else 's'}; "
            f"at most {_bytes(totals['memory_per_device_gb'])} on a device at a time; "
            f"{_bytes(totals['disk_gb'])} of disk."
        )
        yield from _verdict(plan) if device else _WITHOUT_DEVICE
    if commands := dict.fromkeys(row["data_command"] for row in stages if not row["data_ready"]):
        yield "Data that is not ready:"
        yield from (f"  {command}" for command in commands if command)


_WITHOUT_DEVICE = (
    "These are estimates for full-length examples. A training splits its batches as far as it must",
    "to fit. --device=KIND:COUNT, such as h100:8, shows how, and gives the hours.",
)


def _details(row: Record, has_device: bool) -> Iterator[str]:
    yield " ".join(row["settings"])
    if "parameters" in row:
        size = f"{row['parameters']:,} parameters"
        if not row["vocabulary_counted"]:
            size += " besides the vocabulary, which no figure here counts"
        parts = ", ".join(f"{name} {_bytes(part)}" for name, part in row["memory_parts_gb"].items())
        work = _scientific(row["flops"]) + (
            " FLOPs" if "microbatches" in row else " FLOPs an example"
        )
        yield f"{size}; {_bytes(row['memory_per_device_gb'])} ({parts}); {work}"
    facts = []
    if has_device and "microbatches" in row:
        facts.append(str(Choice(*(row[name] for name in Choice._fields))))
    if row["hours"] is not None:
        facts.append(f"{_hours(row['hours'])} at {100 * row['utilisation']:.2g}% utilisation")
    if has_device and row["disk_gb"]:
        facts.append(f"{_bytes(row['disk_gb'] + row.get('checkpoints_gb', 0))} of disk")
    yield "; ".join(facts + ["its data is not ready"] * (not row["data_ready"]))
    if row.get("fits") is False:
        cure = row.get("shortfall", "Lower search.batch_size, or set search.precision=bfloat16.")
        yield from f"It does not fit. {cure}".splitlines()


def _verdict(plan: Record) -> Iterator[str]:
    totals, device = plan["totals"], plan["device"]
    misfits = [str(row["number"]) for row in plan["stages"] if row.get("fits") is False]
    fits = f"stage {', '.join(misfits)} does not fit" if misfits else "all of it fits"
    yield (
        f"On {device['count']} × {device['kind']}, where JAX has {_bytes(device['memory_gb'])} "
        f"each, {fits}: {_hours(totals['hours'])}, one stage after another."
    )
    running = [row for row in plan["stages"] if row["kind"] in (Train.kind, Predict.kind)]
    if untimed := sum(row["hours"] is None and "precision" in row for row in running):
        yield f"That leaves out {untimed} whose model has no formula or whose rows are not counted."
    yield (
        f"These are estimates for full-length examples, at no more than {UTILISATION:.0%} of the "
        "devices' peak. `sumlab check_device` measures what yours reach."
    )


def _scientific(value: float) -> str:
    return f"{value:.1e}".replace("e+0", "e").replace("e+", "e")


def _hours(hours: float) -> str:
    if hours < 1:
        return f"{60 * hours:.2g} minutes" if 60 * hours >= 1.05 else "a minute or less"
    return f"{hours:,.{1 if hours < 10 else 0}f} hours"


def _bytes(gigabytes: float) -> str:
    count, power = gigabytes * 1e9, 0
    while count >= 999.5 and power + 1 < len(_PREFIXES):
        count, power = count / 1000, power + 1
    return f"{count:.3g} {_PREFIXES[power]}B"


def _spell(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Leaves out what is to be chosen for the devices."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _spell(value, f"{prefix}{name}.") if value else [f"{prefix}{name}"]
        elif (name, value) not in (("precision", "auto"), ("microbatches", None)):
            yield f"{prefix}{name}={value if isinstance(value, str) else json.dumps(value)}"
