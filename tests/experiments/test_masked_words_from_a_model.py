from pathlib import Path

import numpy as np
import pytest

from sumlab.systems.models import open_model, read_weights
from tests.pegasus_gsg.hugging_face.ours import CHECKPOINTS


@pytest.mark.slow
def test_masked_words_alone_keep_a_trained_decoder(cli, news, tmp_path):
    init = CHECKPOINTS / "bart"
    flags = ["--recipe=pegasus_pretrain", "--scale=test", "--set=gaps.preset=mlm", f"--init={init}"]
    trained = cli("train", *flags, f"--data={news}", f"--workdir={tmp_path}").out.strip()
    old, new = open_model(init).read()[1], read_weights(Path(trained))
    changed = {name.split(".")[0] for name in old if not np.array_equal(old[name], new[name])}
    assert changed == {"embedding", "encoder", "encoder_input"}
