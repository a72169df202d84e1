"""A job that fails, dies or hangs must not cost the others' results."""

import os
import signal
import time

import pytest

from experiments.device_check.workers import Job, Work

JOBS = """
import os, signal, threading, time

def fine(folder, text):
    return {"text": text}

def wrong(folder):
    return {"problems": ["It is off."]}

def greedy(folder):
    raise RuntimeError("RESOURCE_EXHAUSTED: 9 GB\\nand a page of details")

def dies(folder):
    if threading.current_thread() is not threading.main_thread():
        while not (folder / "bystander-begun").exists():
            time.sleep(0.01)
    print("Last words.", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

def bystander(folder):
    if threading.current_thread() is not threading.main_thread():
        threading.Event().wait()
    return {}

def hangs(folder):
    (folder / "pid").write_text(str(os.getpid()))
    (folder / "hanging").touch()
    threading.Event().wait()
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)

    def start(*calls, **options):
        jobs = [Job(f"planted:{name}", rest) for name, *rest in map(str.split, calls)]
        return Work(tmp_path, jobs, **options)

    return start


def test_each_job_gets_its_own_verdict(start):
    results = start("wrong", "greedy", "dies", "fine last").finish(time.monotonic() + 600)
    assert [(one["verdict"], one["problems"]) for one in results] == [
        ("failed", ["It is off."]),
        ("out of memory", ["RuntimeError: RESOURCE_EXHAUSTED: 9 GB"]),
        ("failed", ["Its process ended with signal SIGKILL. Last words."]),
        ("passed", []),
    ]
    assert (results[2]["status"], results[3]["text"]) == (-signal.SIGKILL, "last")


def test_a_death_among_threads_is_traced_to_its_job(start):
    results = start("bystander", "dies", threads=2).finish(time.monotonic() + 600)
    assert [one["verdict"] for one in results] == ["passed", "failed"]


def test_the_deadline_ends_the_process_and_keeps_what_it_has_done(start, tmp_path):
    work = start("fine first", "hangs", "fine never")
    while not (tmp_path / "hanging").exists():
        time.sleep(0.01)
    verdicts = [one["verdict"] for one in work.finish(time.monotonic())]
    assert verdicts == ["passed", "out of time", "out of time"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_the_cpu_cannot_pass_in_the_place_of_a_device(start, tmp_path, monkeypatch):
    (tmp_path / "jax.py").write_text("def default_backend(): return 'cpu'")
    monkeypatch.setattr("experiments.device_check.workers._PAUSE_SECONDS", 0)
    [result] = start("fine a", platform="gpu").finish(time.monotonic() + 600)
    assert result["problems"] == [
        "Its process ended with status 1. JAX fell back from the gpu to the cpu."
    ]
