"""PEGASUS on eight devices: compiled here at a tiny size, and as recorded at full size."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import partitioning

ROOT = Path(__file__).parents[1]
# A device has three rows at a time, and no weight's size is a multiple of three.
TINY = {"model.encoder_layers": 1, "model.decoder_layers": 1, "model.heads": 2, "model.dim": 16}
TINY |= {"model.feedforward_dim": 32, "training.source_length": 10, "training.target_length": 4}
TINY |= {"training.optimizer.kind": "adagrad", "search.batch_size": 24, "search.max_length": 4}
# Program, layout, precision, microbatches and dropout. Only without dropout does training fuse.
CASES = [
    ("training", "data_parallel", "bfloat16", 1, 0),
    ("training", "fully_sharded", "bfloat16", 2, 0),
    ("training", "fully_sharded", "float32", 1, 0.1),
    ("validation", "fully_sharded", "bfloat16", 2, 0),
    ("decoding", "fully_sharded", "bfloat16", 1, 0),
]
RECORDED = {
    (row["size"], row["precision"], row["layout"], row["program"]): row
    for row in json.loads((ROOT / "docs" / "memory.json").read_text())["rows"]
}
MODELS = list(partitioning.MICROBATCHES)


def compile_cases():
    from sumlab.nn import batch

    batch._MOST_POSITIONS = 6  # Two chunks of logits.
    devices = partitioning.devices_of("cpu")
    for program, layout, precision, microbatches, dropout in CASES:
        settings = {"training.microbatches": microbatches, "training.batch_size": 24 * microbatches}
        settings |= TINY | {"model.dropout": dropout}
        system = partitioning.paper_system("base", layout, precision, **settings)
        task = partitioning.pegasus_task(system, vocab_size=37)
        yield partitioning.compile_program(system, task, program, devices)._asdict()


@pytest.fixture(scope="module")
def compiled():
    command = [sys.executable, "-m", "tests.test_partitioning"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return dict(zip(CASES, json.loads(done.stdout), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_no_activation_moves_and_cudnn_gets_only_a_devices_own_rows(compiled, case):
    found = compiled[case]
    # Only the CPU's compiler gathers rows for `top_k`. The GPU's recorded programs move nothing.
    assert [each for each in found["moved"] if not each.endswith("for top_k")] == []
    assert found["cudnn_rows"] == ([3] if "bfloat16" in case else [])
    assert found["cacheable"]


@pytest.mark.parametrize("layout", partitioning.LAYOUTS)
@pytest.mark.parametrize(("size", "precision"), MODELS)
def test_the_plan_is_within_a_quarter_of_the_compilers_figure(size, precision, layout):
    system = partitioning.paper_system(size, layout, precision)
    rows = {name: RECORDED[size, precision, layout, name] for name in partitioning.PROGRAMS}
    for program in ("training", "decoding"):
        expected = rows[program]["memory"]
        assert partitioning.planned(system, program) == pytest.approx(expected, rel=0.25)
    assert rows["validation"]["memory"] < rows["training"]["memory"] < 0.75 * 40 * 2**30
    assert [row["moved"] for row in rows.values()] == [[]] * 3


@pytest.mark.parametrize("program", partitioning.PROGRAMS)
@pytest.mark.parametrize(("size", "precision"), MODELS)
def test_splitting_the_weights_saves_memory(size, precision, program):
    copied, split = (RECORDED[size, precision, layout, program] for layout in partitioning.LAYOUTS)
    assert split["memory"] < copied["memory"]
    # The other two programs are so small that the gathered embedding shows among their temporaries.
    assert program != "training" or split["temporaries"] <= copied["temporaries"]


if __name__ == "__main__":
    print(json.dumps(list(compile_cases())))
