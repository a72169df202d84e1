"""Writes the tiny checkpoints of the ordinary tests, with what `transformers` computes from them.

.venv-parity/bin/python -m parity.store_values
"""

import json
import shutil

import numpy as np
import safetensors.numpy
import transformers

from parity.theirs import AWKWARD, SEARCHES, TEXTS, Theirs, make_checkpoint
from tests.pegasus_gsg.hugging_face.ours import CHECKPOINTS, FAMILIES

# Few are quicker to compile. T5 needs two to show that its layers share one position bias.
_LAYERS = {
    "pegasus": {"encoder_layers": 1, "decoder_layers": 1},
    "bart": {"encoder_layers": 1, "decoder_layers": 1},
    "t5": {"num_layers": 2},
    "t5_v1_1": {"num_layers": 2, "num_decoder_layers": 1},
    "mt5": {"num_layers": 1},
}


def main() -> None:
    shutil.rmtree(CHECKPOINTS, ignore_errors=True)
    for family in FAMILIES:
        layers = _LAYERS[family]
        folder = make_checkpoint(family, CHECKPOINTS / family, full_normalization=False, **layers)
        theirs = Theirs(folder)
        sources, targets = theirs.pairs()
        logits, gradients = theirs.logits_and_gradients(sources, targets)
        arrays = {"logits": np.ascontiguousarray(logits), **gradients}
        (CHECKPOINTS / f"{family}.safetensors").write_bytes(safetensors.numpy.save(arrays))
        record = {
            "transformers": transformers.__version__,
            "ids": {text: theirs.ids(text) for text in AWKWARD},
            "sources": sources,
            "targets": targets,
            "texts": TEXTS,
            "searches": [{"settings": s, "tokens": theirs.generate(TEXTS, **s)} for s in SEARCHES],
        }
        (CHECKPOINTS / f"{family}.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
