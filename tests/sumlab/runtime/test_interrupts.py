import signal
import subprocess
import sys

import pytest

from experiments.commands import list as list_command
from sumlab.base.errors import Terminated, TrainingError
from sumlab.runtime import interrupts

TWICE = """
import hashlib, os, signal, threading, time
from sumlab.runtime import interrupts

def press():
    for _ in range(2):
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
with interrupts.held():
    threading.Thread(target=press).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # Like compiling, it runs no handler.
"""


def test_sigterm_unwinds_a_command_and_gives_one_line(cli, monkeypatch):
    monkeypatch.setattr(list_command, "run", lambda _: signal.raise_signal(signal.SIGTERM))
    before = signal.getsignal(signal.SIGTERM)
    assert cli("list", check=False) == (143, "", "sumlab: Terminated.\n")
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize("diverges", [False, True])
def test_a_held_signal_is_never_lost(diverges):
    with pytest.raises(Terminated), interrupts.held() as signals:
        signal.raise_signal(signal.SIGTERM)
        seen = signals.number
        if diverges:
            raise TrainingError
    assert seen == signal.SIGTERM


def test_a_second_ctrl_c_quits_even_inside_a_long_call():
    process = subprocess.run([sys.executable, "-c", TWICE], capture_output=True, timeout=100)
    assert process.returncode == 130
    assert process.stderr == b"sumlab: Interrupted again, so not waiting to save.\n"
