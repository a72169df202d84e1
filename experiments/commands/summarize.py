"""sumlab summarize"""

import collections
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from absl import flags

from sumlab.base.config import keyed_values, override, to_dict
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import user_path
from sumlab.base.own_code import code_of
from sumlab.data.dataset import Dataset
from sumlab.data.fields import read_text
from sumlab.data.jsonl import write_rows
from sumlab.decoding.resume import write_summaries
from sumlab.decoding.summarizer import MOST_CANDIDATES, Summarizer
from sumlab.runs.stage import code_behind, digest
from sumlab.runtime import hosts
from sumlab.runtime.progress import track
from sumlab.systems.models import load, model_path, open_model
from sumlab.systems.system import find_named
from sumlab_zoo.cross_lingual.translation import (
    TranslateConfig,
    Translating,
    TranslatorConfig,
    identify,
)

from ..cli import launch
from . import shared_flags

_TRANSLATE = "translate."


def define(values: flags.FlagValues) -> None:
    text = "A trained model's path, a Hugging Face name or folder, or a system such as lead3."
    flags.DEFINE_string("model", None, text, flag_values=values)
    shared_flags.define_examples(values, "test")
    text = "A word or phrase that every summary must hold, besides those in its row's `include`."
    flags.DEFINE_multi_string("include", [], text, flag_values=values)
    text = "Add so many different summaries to each row, the best first, with log-probabilities."
    flags.DEFINE_integer("candidates", None, text, 1, MOST_CANDIDATES, flag_values=values)
    text = "Translate into English first, from this language, such as de. See translate.model."
    flags.DEFINE_string("translate_from", None, text, flag_values=values)
    shared_flags.define_settings(values, "search.beam_size=8")
    text = "If interrupted, the same command continues it. Default: standard output."
    shared_flags.define_output(values, text)


def run(values: flags.FlagValues) -> None:
    model, output = shared_flags.required(values, "model"), shared_flags.read_output(values)
    dataset = shared_flags.open_data(values)
    split = dataset.choose_split(values.split, "test")
    settings = shared_flags.read_settings(values)
    translation = _translation(values.translate_from, settings)
    settings = {path: value for path, value in settings.items() if not path.startswith(_TRANSLATE)}
    phrases = tuple(read_text(phrase, "--include", "A flag") for phrase in values.include)
    if not all(map(str.strip, phrases)):
        raise InputError("--include is empty. Give it a word or a phrase, or drop it.")

    def read() -> Iterator[Example]:
        examples = dataset.sample(split, values.limit)
        return (dataclasses.replace(e, include=phrases + e.include) for e in examples)

    def summarizer() -> Summarizer:
        loaded = load(model, settings)
        if values.candidates:
            loaded = loaded.with_candidates(values.candidates)
        if not translation:
            return loaded
        outer = Translating(loaded, translation)
        outer.seen = loaded.seen
        return outer

    if output and not _is_stream(output):
        made_from = [_identify_model(model, settings), _identify(dataset, split, values.limit)]
        made_from += [[keyed_values(translation), identify(translation)]] if translation else []
        made_from += [values.candidates] if values.candidates else []
        write_summaries(
            output, summarizer, read, made_from=digest([*made_from, *phrases]), total=values.limit
        )
        return
    summaries = summarizer().predict(read())
    if output:  # On standard output, the rows themselves show the progress.
        summaries = track(summaries, "summary", values.limit)
    if hosts.is_leader():
        write_rows(output, (summary.to_row() for summary in summaries))
    else:
        collections.deque(summaries, maxlen=0)  # The leader's search needs this host's devices.


def _translation(language: str | None, settings: Mapping[str, str]) -> TranslatorConfig | None:
    own = {path: value for path, value in settings.items() if path.startswith(_TRANSLATE)}
    if language is None:
        if own:
            raise InputError(f"{next(iter(own))} has no effect without --translate_from.")
        return None
    config = override(TranslateConfig(), {f"{_TRANSLATE}source": language, **own}).translate
    if config.column:
        raise InputError("For ready translations, give --document_column and no --translate_from.")
    return config


def _is_stream(path: Path) -> bool:
    """A device or a pipe, beside which nothing can be kept."""
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return descriptor or (path.exists() and not path.is_file())


def _identify_model(model: str, settings: Mapping[str, str]) -> list[Any]:
    if (named := find_named(model)) and not (user_path(model) / "model.json").exists():
        return [model, named[0].version, code_of(named[0]), settings]
    stored = open_model(model_path(model))
    system = stored.system()
    code = code_behind(system, trained=True)
    return [to_dict(system), system.version, code, stored.fingerprint(), settings]


def _identify(dataset: Dataset, split: str, limit: int | None) -> list[Any]:
    if limit is None:
        return [dataset.fingerprint(split), dataset.reader_version]
    drawn = hashlib.sha256()  # The whole split may be far too large to read.
    for example in dataset.sample(split, limit):
        drawn.update(ascii(example).encode())
    return [drawn.hexdigest()]


if __name__ == "__main__":
    launch(__spec__)
