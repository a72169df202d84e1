"""The programs that the tests of layouts run in processes of their own: NAME FOLDER [DATA]."""

import functools
import json
import os
import signal
import sys
import time
from pathlib import Path

from sumlab.base.errors import InputError
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts

# Each family meets each layout and each number of microbatches.
ON_FOUR_DEVICES = [
    ("pointer", "data_parallel", 1),
    ("pointer", "fully_sharded", 2),
    ("pegasus", "data_parallel", 2),
    ("pegasus", "fully_sharded", 1),
]
# Adagrad's first updates are proportional to the gradient. Adam would scale rounding errors up.
TRAIN = ["train", "--recipe=pointer", "--scale=test", "--set=training.optimizer.kind=adagrad"]
TRAIN += ["--set=training.optimizer.learning_rate=0.15"]


def four_devices(folder):
    """Ends by being killed in the middle of a save, with a stage's lock in its hands."""
    import jax
    import numpy as np

    from sumlab.nn import output
    from sumlab.nn.weights import Blueprint
    from sumlab.runtime.layout import Layout, fetch
    from sumlab.training import checkpoints
    from sumlab.training.steps import fresh_weights
    from tests.sumlab.training import layouts

    output._CHUNK = 32  # A device has 50 positions, or 25 in each of two microbatches.
    for family, layout, microbatches in ON_FOUR_DEVICES:
        found = layouts.gradients(family, layout, microbatches)
        np.savez(folder / f"{family}-{layout}-{microbatches}.npz", **found)
    with layouts.as_gpu():
        np.savez(folder / "as-gpu.npz", **layouts.gradients("pegasus", "fully_sharded"))
    blueprint = Blueprint(layouts.ToyTask(shape=(4, 4)).init)
    fresh = fresh_weights(blueprint, Layout("fully_sharded"), 7)["values"]
    facts = {
        "devices": jax.device_count(),
        "fresh": fetch(fresh).tolist(),
        "shards": [shard.data.shape for shard in fresh.addressable_shards],
        "pointer": layouts.summaries("pointer", "data_parallel"),
        "pegasus": layouts.summaries("pegasus", "fully_sharded"),
    }
    (folder / "facts.json").write_text(json.dumps(facts))

    def arm():
        checkpoints.write_record = lambda *_: os.kill(os.getpid(), signal.SIGKILL)

    Workspace(folder).ensure(folder / "toy", lambda toy: layouts.Toy(toy, {8: arm}).train())


def two_hosts(folder, data):
    """Ends by a SIGTERM that the second host alone receives."""
    import numpy as np

    from experiments.cli import main
    from tests.sumlab.decoding.test_beam_summarizer import predict
    from tests.sumlab.training import layouts

    with hosts.joined():
        found = layouts.gradients("toy", "fully_sharded", 2)
        np.savez(folder / f"gradients-{hosts.is_leader()}.npz", **found)
        flags = [f"--data={data}", f"--workdir={folder}"]
        assert main([*TRAIN, *flags, "--set=training.layout=fully_sharded"]) == 0
        echoed = predict(["1", "234", "56", "7", "890"])
        assert [summary.text for summary in echoed] == ["1", "234", "56", "7", "890"]
        before = {} if hosts.is_leader() else {4: lambda: signal.raise_signal(signal.SIGTERM)}
        toy = layouts.Toy(folder / "toy", before)
        Workspace(folder).ensure(toy.folder, lambda _: toy.train(), every_host=True)


def one_host_fails(folder):
    def make(_):
        if not hosts.is_leader():
            raise InputError("The second host has a fault.")
        time.sleep(600)  # As inside a collective that the other host never joins.

    with hosts.joined():
        Workspace(folder).ensure(folder / "stage", make, every_host=True)


if __name__ == "__main__":
    from jax._src.lib import _jax

    # Gloo would listen at the address of the machine's name.
    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
    )
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
