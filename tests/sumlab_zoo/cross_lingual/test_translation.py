"""The translation stage and its process, with a stand-in for PyTorch's interpreter."""

import dataclasses
import json
import sys

import pytest

from sumlab.base.errors import InputError
from sumlab.data.jsonl import write_rows
from sumlab.data.seeded_split import PREFIX
from sumlab.runs.documents import with_documents
from sumlab.runs.predict import PredictConfig
from sumlab.runs.workspace import Workspace
from sumlab_zoo.cross_lingual.translation import Translate, TranslateConfig, TranslatorConfig

# It answers as worker.py does, logs what it is asked, and dies at a sentence named in `fatal`.
SHOUTER = """#!{python} -S
import json, pathlib, sys
here = pathlib.Path(__file__).parent
print("{{}}", flush=True)
for line in sys.stdin:
    if (here / "fatal").exists() and (here / "fatal").read_text() in line:
        sys.exit(9)
    with (here / "asked").open("a") as log:
        log.write(line)
    print(json.dumps([text.upper() for text in json.loads(line)]), flush=True)
"""
ROWS = [
    {"id": f"r{n}", "document": f"Satz {n} hier. Ende.", "summary": f"s{n}", "en": f"Line {n}."}
    for n in range(100)
]


@pytest.fixture
def shouter(tmp_path):
    (path := tmp_path / "python").write_text(SHOUTER.format(python=sys.executable))
    path.chmod(0o755)
    return path


@pytest.fixture
def data(tmp_path):
    write_rows(tmp_path / "rows.jsonl", ROWS)
    return str(tmp_path / "rows.jsonl")


def stage(data, **settings):
    return Translate(config=TranslateConfig(translate=TranslatorConfig(**settings)), data=data)


def translated(stage, root, split="train"):
    workspace = Workspace(root / "runs")
    dataset = with_documents(workspace.dataset(stage.data), workspace.complete(stage))
    return list(dataset.examples(split))


def asked(root):
    return [text for line in (root / "asked").read_text().splitlines() for text in json.loads(line)]


def test_documents_are_translated_once_and_summaries_never(data, shouter, tmp_path):
    found = translated(stage(data, python=str(shouter)), tmp_path)
    expected = [(f"r{n}", f"SATZ {n} HIER.\nENDE.", (f"s{n}",)) for n in range(100)]
    assert [(e.id, e.text, e.references) for e in found] == expected
    assert translated(stage(data, python="absent", batch_size=3), tmp_path) == found


def test_a_translator_that_dies_loses_only_its_last_rows(data, shouter, tmp_path):
    (tmp_path / "fatal").write_text("Satz 70 ")
    with pytest.raises(ChildProcessError, match="ended with status 9"):
        translated(stage(data, python=str(shouter)), tmp_path)
    for name in ("fatal", "asked"):
        (tmp_path / name).unlink()
    found = translated(stage(data, python=str(shouter)), tmp_path)
    assert [e.text for e in found] == [f"SATZ {n} HIER.\nENDE." for n in range(100)]
    assert sorted(asked(tmp_path)) == ["Ende.", *(f"Satz {n} hier." for n in range(64, 100))]


def test_a_column_gives_each_row_of_a_seeded_split_its_own_translation(data, tmp_path):
    column, source = stage(PREFIX + data, column="en"), Workspace(tmp_path).source(PREFIX + data)
    parts = {"train": column, "test": column.limited_to(PredictConfig(split="test"))}
    for split, part in parts.items():
        expected = [(e.id, f"Line {e.id[1:]}.") for e in source.examples(split)]
        assert [(e.id, e.text) for e in translated(part, tmp_path, split)] == expected


def test_only_the_sample_that_is_scored_goes_there_and_back(data, shouter, tmp_path):
    there = stage(data, python=str(shouter), source="en", target="de")
    back = dataclasses.replace(stage(data, python=str(shouter)), documents=there)
    found = translated(back.limited_to(PredictConfig(split="train", sample=3)), tmp_path)
    assert len(found) == 3 and len(asked(tmp_path)) == 2 * (3 + 1)


def test_summarize_translates_first(cli, shouter):
    flags = ["--model=lead1", "--data=-", "--translate_from=de"]
    found = cli("summarize", *flags, f"--set=translate.python={shouter}", stdin="Eins da. Zwei.")
    assert [row["summary"] for row in found.rows] == ["EINS DA."]
    alone = cli("summarize", *flags[:2], "--set=translate.model=m", stdin="Eins.", check=False)
    assert alone.status == 2 and "no effect without --translate_from" in alone.err


@pytest.mark.parametrize(
    ("python", "message"),
    [("absent", "absent cannot be run"), (None, "needs PyTorch|cannot be loaded")],
)
def test_a_translator_that_cannot_start_says_why(data, tmp_path, python, message):
    with pytest.raises(InputError, match=message):
        translated(stage(data, python=python, model=str(tmp_path / "none")), tmp_path)


def test_a_translation_is_keyed_by_its_rows_and_not_by_how_they_are_then_decoded(data):
    limited = stage(data, column="en").limited_to(PredictConfig(sample=3, timed=True))
    rows = {"split": "test", "limit": None, "sample": 3, "sample_seed": 0}
    assert limited.settings()["part"] == rows
