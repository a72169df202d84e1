"""Asks whether training on machine-translated text helps to summarize such text.

    sumlab run --study=cross_lingual --scale=cpu --workdir=runs

It takes an hour and a half on one core, nearly all of it translating, and 8 minutes a further seed.

At `cpu` scale, on SciTLDR with flan-t5-small as the translator, it helps a little. Over 3 seeds,
ROUGE-1 on German input is 24.89 without that training and 26.21 with it. It has not been run at
`paper` scale. See docs/results/cross_lingual.md.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import PurePath

from sumlab.base.errors import InputError
from sumlab.data.seeded_split import PREFIX
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train
from sumlab_zoo.cross_lingual.translation import (
    SYNTHETIC,
    Translate,
    TranslateConfig,
    TranslatorConfig,
)

from ..cli import launch
from ..recipes.pointer_generator import pointer, pointer_coverage
from ..recipes.scales import column
from .common import datasets, is_synthetic, sampled

_GERMAN = "scitldr_de_mt"  # Its documents are in German, so half of their round trip is done.
_OF_ONE_STAGE = [f"translate.{name}" for name in ("column", "source", "target", "prefix")]
# That dataset has some 1,800 abstracts to train on, with summaries of one sentence.
_GERMAN_CPU_SIZES = {
    "vocab.size": 2000,
    "training.source_length": 256,
    "training.target_length": 40,
    "training.target_buckets": 1,
    "training.schedule": "",
    "training.validate_every": 50,
    "training.sample_examples": 0,
    "pointer.training.steps": 400,
    "coverage.training.steps": 200,
    "search.min_length": 10,
    "search.max_length": 40,
}
_NOTE = (
    "Both models go on from one trained on clean text, for the same steps. Only German round trips "
    "are trained on, and summaries are never translated."
)
_LOSSY = (
    "The dataset's German leaves out parts of some abstracts, and the French is made a sentence at "
    "a time. So compare the two models on one input, and not German with French."
)
_STAND_IN = "Nothing is translated: words are dropped and swapped at random instead."


def cross_lingual(setup: Setup) -> Iterator[Cell]:
    """Training on round-trip translations, tested on clean and on translated input."""
    if bare := [path for path in _OF_ONE_STAGE if path in {*setup.settings, *setup.grid}]:
        raise InputError(
            f"{bare[0]} would reach every translation. Name one, as in from_german.{bare[0]}."
        )
    for data in datasets(setup, "cnn_dailymail" if column(setup.scale) == "paper" else _GERMAN):
        inputs = _inputs(setup, data)
        for (trained, source), (read, text) in itertools.product(
            {"clean": inputs["clean"], "noise": inputs["German"]}.items(), inputs.items()
        ):
            model = _model(setup.scale, data, inputs["clean"], source)
            result = evaluate(model, data, sampled(setup, "test"))
            predictions = dataclasses.replace(result.predictions, documents=text)
            german = setup.configured(inputs["German"] or predictions).config
            stand_in = isinstance(german, TranslateConfig) and german.translate.model == SYNTHETIC
            yield Cell(
                system=f"{trained}-trained, {read} input",
                result=dataclasses.replace(result, predictions=predictions),
                notes=(_NOTE, *[_LOSSY] * _is_german(data), *[_STAND_IN] * stand_in),
            )


def _inputs(setup: Setup, data: str) -> dict[str, Translate | None]:
    """English text, by the language that it has been through. None is the data's own documents."""

    def translate(name: str, before: Translate | None, **settings: str) -> Translate:
        settings |= {"model": SYNTHETIC} if is_synthetic(setup) else {}
        config = TranslateConfig(translate=TranslatorConfig(**settings))  # type: ignore[arg-type]
        stage = Translate(name=name, config=config, data=data)
        # A stage that reads its translation from a column of the data needs no stage before it.
        ready = setup.configured(stage).config.translate.column
        return stage if ready else dataclasses.replace(stage, documents=before)

    if _is_german(data):
        clean, german = translate("english", None, column="document_en"), None
    else:
        clean, german = None, translate("to_german", None, source="en", target="de")
    french = translate("to_french", clean, source="en", target="fr")
    return {
        "clean": clean,
        "German": translate("from_german", german, source="de"),
        "French": translate("from_french", french, source="fr"),
    }


def _model(scale: str, data: str, clean: Translate | None, source: Translate | None) -> Train:
    first = pointer(scale, data)
    assert first.vocab is not None
    vocab = dataclasses.replace(first.vocab, documents=clean)
    first = dataclasses.replace(first, vocab=vocab, documents=clean)
    second = dataclasses.replace(pointer_coverage(scale, data), init=first, documents=source)
    return configure(second, _GERMAN_CPU_SIZES if scale == "cpu" and _is_german(data) else {})


def _is_german(data: str) -> bool:
    return _GERMAN in PurePath(data.removeprefix(PREFIX)).parts[-2:]


if __name__ == "__main__":
    launch(__spec__)
