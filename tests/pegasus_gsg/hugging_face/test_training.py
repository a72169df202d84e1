import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sumlab
from sumlab.systems.models import open_model
from tests.pegasus_gsg.hugging_face.ours import CHECKPOINTS


@pytest.mark.parametrize(
    ("family", "recipe"),
    [
        ("bart", "pegasus_finetune"),
        ("pegasus", "pegasus_pretrain"),
        ("t5", "pegasus_pretrain"),
        ("mt5", "pegasus_pointer"),
    ],
)
@pytest.mark.slow
def test_training_starts_from_a_checkpoint_and_gives_a_model_that_stands_alone(
    cli, news, tmp_path, family, recipe
):
    init = shutil.copytree(CHECKPOINTS / family, tmp_path / "init")
    flags = [f"--recipe={recipe}", "--scale=test", f"--data={news}", f"--init={init}"]
    trained = cli("train", *flags, f"--workdir={tmp_path / 'runs'}").out.splitlines()[-1]
    model = Path(trained).rename(tmp_path / "model")
    shutil.rmtree(init)
    shutil.rmtree(tmp_path / "runs")

    before, after = open_model(CHECKPOINTS / family), open_model(model)
    system, (_, old), (_, new) = after.system(), before.read(), after.read()
    assert system.model == before.system().model
    assert system.keep_source_end
    search = system.search
    assert (search.keep_source_end, search.no_repeat_ngram) == (True, 2)
    assert search.first_token == {"bart": 0}.get(family)
    assert (search.min_length, search.max_length) == (2, 8)  # The recipe's.
    np.testing.assert_equal(new.get("logits_bias"), old.get("logits_bias"))
    assert 0 < np.abs(new["embedding.embedding"] - old["embedding.embedding"]).max() < 0.2
    assert list(map(bool, sumlab.load(model).summarize(["The river rose.", " "]))) == [True, False]


def test_planning_imports_no_jax():
    flags = ["train", "--recipe=pegasus_finetune", "--scale=test", "--data=absent", "--dry_run"]
    code = (
        "import sys; from experiments.cli import main; "
        "sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
    )
    command = [sys.executable, "-c", code, *flags, f"--init={CHECKPOINTS / 'bart'}"]
    process = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
