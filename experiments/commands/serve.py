"""sumlab serve"""

import logging
import os
import socket
import time

from absl import flags

from sumlab.base.errors import InputError, needing_extra
from sumlab.runtime import interrupts

from ..cli import launch
from . import shared_flags

logger = logging.getLogger("sumlab.serve")

_LOOPBACK = "127.0.0.1"


def define(values: flags.FlagValues) -> None:
    text = (
        "MODEL or LABEL=MODEL: a trained model's path, a Hugging Face name or folder, or a system "
        "such as lead3. May be repeated."
    )
    flags.DEFINE_multi_string("model", [], text, flag_values=values)
    shared_flags.define_settings(values, "search.beam_size=8")
    text = "The port, on this machine only. 0 takes any free one."
    flags.DEFINE_integer("port", 7860, text, 0, 65535, flag_values=values)


def run(values: flags.FlagValues) -> None:
    from ..serve.models import open_models, warm_up

    if not values.model:
        raise InputError("--model is required, such as --model=lead3. It may be repeated.")
    with needing_extra("serve", "sumlab serve"):
        from ..serve.server import serving

    with _listen(values.port) as listener:
        models = open_models(values.model, shared_flags.read_settings(values))
        # The server writes nothing, so Ctrl-C need not wait for a search or a compilation.
        with interrupts.fatal(), serving(models, listener) as server:
            print(f"http://{_LOOPBACK}:{listener.getsockname()[1]}", flush=True)
            logger.info("Open that address in a browser. Ctrl-C stops the server.")
            start = time.monotonic()
            if warm_up(models):
                logger.info("All models are compiled, after %.0f s.", time.monotonic() - start)
            server.join()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"Cannot use port {port}: {os.strerror(error.errno or 0)}. "
            "Give another --port, or --port=0 for any free one."
        ) from error


if __name__ == "__main__":
    launch(__spec__)
