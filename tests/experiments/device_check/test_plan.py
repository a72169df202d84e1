"""The command on machines that are not here, whose workers are stand-ins, and what it times."""

import json
import signal

import pytest

from experiments.cli import main
from experiments.device_check import plan, speed

FIGURES = {
    "interrupted": {"verdict": "failed", "status": -signal.SIGKILL},
    "resumed": {"exact": False, "loss_error": 2e-4},
    "reference": {},
    "check": {"loss_error": 1e-7, "gradient_error": float("inf"), "cudnn_attention": True},
    "training": {"steps_per_second": 2.5, "steps": 500_000, "hours": 55.5555},
    "search": {"verdict": "out of memory", "problems": ["No room."]},
}
FIGURES["training"] |= {"batch_size": 256, "source_length": 512, "target_length": 256}
FIGURES["training"] |= {"precision": "bfloat16", "utilisation": 0.4, "peak_tflops": 989}


@pytest.fixture
def started(monkeypatch, tmp_path):
    """Makes the machine one of eight GPUs, and gives each job with its process's environment."""
    machine = {"platform": "gpu", "device": "A card", "devices": 8, "bfloat16": True}
    machine["versions"] = {"jax": "1"}
    figures, started = FIGURES | {"machine": {"machine": machine}}, {}

    class Work:
        def __init__(self, folder, jobs, environment=None, **options):
            self.names = [job.function.partition(":")[2] for job in jobs]
            for name, job in zip(self.names, jobs, strict=True):
                started[" ".join([name, *job.arguments])] = environment

        def finish(self, deadline):
            return [{"verdict": "passed", "problems": []} | figures[name] for name in self.names]

        def last_lines(self):
            return []

        def close(self):
            pass

    monkeypatch.setattr(plan, "Work", Work)
    monkeypatch.setattr("experiments.cli._configure_logging", lambda: None)
    monkeypatch.chdir(tmp_path)
    return started


def test_several_gpus_get_both_layouts_both_kinds_of_resume_and_the_papers_shapes(cli, started):
    out = cli("check_device", "--models=pegasus,dpp").out
    assert list(started) == [
        *("reference pegasus", "reference dpp", "machine"),
        *("interrupted exact", "resumed exact", "interrupted drifting", "resumed drifting"),
        *("check pegasus float32 data_parallel", "check pegasus bfloat16 data_parallel"),
        *("check pegasus float32 fully_sharded", "check pegasus bfloat16 fully_sharded"),
        *("check dpp float32 data_parallel", "check dpp bfloat16 data_parallel"),
        "training pegasus paper",
    ]
    assert started["reference dpp"]["JAX_PLATFORMS"] == "cpu"
    assert "deterministic_ops=true" in started["resumed exact"]["XLA_FLAGS"]
    assert "deterministic_ops" not in started["resumed drifting"]["XLA_FLAGS"]
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert "pegasus, sharded 1e-7 inf - 1e-7 inf - yes passed" in rows
    assert "default operations not exact; losses off by 2e-4 passed" in rows
    rates = "2.50 steps/s, 500,000 in 55.6 h 40.0% of 989 TFLOP/s"
    assert f"PEGASUS-base training 256 × 512/256 bfloat16 {rates} passed" in rows


def test_a_failure_is_told_and_stored_with_the_rest_and_sets_the_status(started, tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["check_device", "--models=bart", "--parts=speed,compare"])
    assert "speed bart search: No room.\n4 of 5 checks passed" in capsys.readouterr().out
    record = json.loads((tmp_path / "device-check.json").read_text(), parse_constant=pytest.fail)
    assert (record["format_version"], record["passed"], record["finished"]) == (1, False, True)
    assert [check["verdict"] for check in record["checks"]] == ["passed"] * 4 + ["out of memory"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--models=bert", "The nearest valid one is"),
        ("--parts=all", "Choose from: compare, resume, speed."),
        ("--minutes=0", "--minutes must be above 0"),
        ("--parts=speed --models=dpp", "Only pegasus, bart and pointer are timed."),
        ("--output=notes.json", "would replace a file of another kind"),
        ("--output=.", "it is a folder"),
    ],
)
def test_a_mistake_is_refused_before_any_work(started, tmp_path, capsys, flags, message):
    (tmp_path / "notes.json").write_text("[]")
    assert main(["check_device", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert (started, (tmp_path / "notes.json").read_text()) == ({}, "[]")


@pytest.mark.parametrize(("name", "millions"), [("pegasus", 272), ("bart", 406), ("pointer", 21)])
def test_the_timed_models_have_their_published_sizes(name, millions):
    stage, tokenizer = speed.model(name, "paper")
    assert stage.cost(tokenizer.size, 8, 8).parameters // 10**6 == millions
