"""Translates documents, and never their summaries: on the way to a summarizer, or as a stage.

Texts are translated a sentence at a time. The model runs in a process of its own (worker.py), so it
may have another Python environment.
"""

import contextlib
import dataclasses
import itertools
import json
import logging
import random
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from more_itertools import chunked

from sumlab.base.config import UNKEYED, Config, keyed_values
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files, user_path
from sumlab.data.dataset import Dataset
from sumlab.data.jsonl import write_rows
from sumlab.data.seeded_split import SeededSplit
from sumlab.decoding.resume import open_journal
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.runs.documents import Documents, in_step
from sumlab.runs.stage import Values
from sumlab.runs.workspace import Workspace
from sumlab.runtime.progress import track
from sumlab.text.sentences import split_sentences
from sumlab_zoo.wrapper import Wrapper

logger = logging.getLogger(__name__)

SYNTHETIC = "synthetic"

Translator = Callable[[Sequence[Example]], list[Example]]

_WINDOW = 16  # Examples. A beam search reads a multiple of so many at a time.
_DROPPED, _SWAPPED = 0.1, 0.15  # The shares of words that the synthetic translator changes.

_STAGE_WINDOW = 64  # Examples whose sentences are sorted by length together, and saved together.


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranslatorConfig(Config):
    source: str = "de"  # The documents' language, as the model names it.
    target: str = "en"  # The language to translate into.
    # A Hugging Face name or folder, where {source} and {target} stand for the languages.
    # "synthetic" translates nothing, and drops and swaps words at random.
    model: str = "Helsinki-NLP/opus-mt-{source}-{target}"
    prefix: str | None = None  # Before each sentence. A T5 gets its instruction by default.
    beam_size: int = 1  # The translator's beam.
    no_repeat_ngram: int = 8  # So many tokens in a row come only once in a sentence. 0 allows any.
    column: str | None = None  # Of the data, with ready translations. Then no model runs.
    # An interpreter that has PyTorch and transformers. By default, sumlab's own.
    python: str | None = dataclasses.field(default=None, metadata=UNKEYED)
    # Sentences that are translated together.
    batch_size: int = dataclasses.field(default=32, metadata=UNKEYED)

    def validate(self) -> None:
        self.require_at_least(1, "beam_size", "batch_size")
        self.require_at_least(0, "no_repeat_ngram")
        for name in ("source", "target", "model"):
            self.require(bool(getattr(self, name).strip()), name, "not be empty")

    @property
    def name(self) -> str:
        return self.model.replace("{source}", self.source).replace("{target}", self.target)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranslateConfig(Config):
    """A section of its own, so that studies and `sumlab summarize` have the same paths."""

    translate: TranslatorConfig = dataclasses.field(default_factory=TranslatorConfig)


class Translating(Summarizer):
    """Summarizes the translations."""

    def __init__(self, inner: Summarizer, config: TranslatorConfig) -> None:
        self.oracle = inner.oracle
        self._inner = inner
        self._config = config

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        with _open_translator(self._config) as translate:
            wrapper = Wrapper(self._inner, lambda some: ((e, {}) for e in translate(some)), _WINDOW)
            yield from wrapper.generate(examples)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Translate(Documents):
    kind: ClassVar[str] = "translate"
    version: ClassVar[int] = 2

    name: str = "translation"
    config: TranslateConfig

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        column = self.config.translate.column
        return super().settings(values) | ({"translate": {"column": column}} if column else {})

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        found = super().fingerprints(workspace)
        if not self.config.translate.column:
            return found | {"model": identify(self.config.translate)}
        ready = (self._ready(workspace, split) for split in found)
        return found | {"column": " ".join(dataset.fingerprint(name) for dataset, name in ready)}

    def run(self, folder: Path, workspace: Workspace) -> None:
        config, dataset = self.config.translate, self.dataset(workspace)
        with contextlib.nullcontext() if config.column else _open_translator(config) as translate:
            for split in self.splits(dataset):
                path, examples = folder / f"{split}.jsonl", self.examples(dataset, split)
                if translate is None:
                    ready, name = self._ready(workspace, split)
                    write_rows(path, _rows(in_step((e.id for e in examples), ready.examples(name))))
                elif not path.exists():
                    _write(path, examples, translate)

    def _ready(self, workspace: Workspace, split: str) -> tuple[Dataset, str]:
        """The data with its column of ready translations, and the split in which to find them.

        A seeded split depends on the documents, so drawing it again from that column would give
        other rows.
        """
        source = workspace.source(self.data)
        drawn = isinstance(source, SeededSplit) and source.alters(split)
        ready = workspace.with_column(self.data, self.config.translate.column or "")
        return ready, "train" if drawn else split


@contextlib.contextmanager
def _open_translator(config: TranslatorConfig) -> Iterator[Translator]:
    """Starts the translator. It returns each document with one sentence a line."""
    garbling = contextlib.nullcontext(lambda texts: [_garble(text, config) for text in texts])
    with garbling if config.model == SYNTHETIC else _worker(config) as model:

        def translate(examples: Sequence[Example]) -> list[Example]:
            split = [[split_sentences(text) for text in e.documents] for e in examples]
            unique = {sentence: None for own in split for text in own for sentence in text}
            ordered, found = sorted(unique, key=len), dict[str, str]()
            for batch in chunked(ordered, config.batch_size):
                found |= zip(batch, model(batch), strict=True)
            translated = []
            for example, own in zip(examples, split, strict=True):
                documents = tuple("\n".join(found[sentence] for sentence in text) for text in own)
                translated.append(dataclasses.replace(example, documents=documents))
            return translated

        yield translate


def identify(config: TranslatorConfig) -> str:
    """What identifies the model in a key: a folder's content, or else the name on the Hub."""
    folder = user_path(config.name)
    if config.model == SYNTHETIC or not folder.is_dir():
        return config.name
    return hash_files(sorted(path for path in folder.iterdir() if path.is_file()))


@contextlib.contextmanager
def _worker(config: TranslatorConfig) -> Iterator[Callable[[list[str]], list[str]]]:
    python = str(user_path(config.python)) if config.python else sys.executable
    folder = user_path(config.name)
    name = str(folder) if folder.is_dir() else config.name
    settings = dataclasses.asdict(config) | {"name": name}
    # -P keeps the modules of this folder from shadowing those of other packages.
    command = [python, "-P", str(Path(__file__).with_name("worker.py")), json.dumps(settings)]
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
    except OSError as error:
        raise InputError(f"translate.python={python} cannot be run: {error.strerror}.") from None

    def answer() -> Any:
        assert process.stdout is not None
        if line := process.stdout.readline():
            return json.loads(line)
        raise ChildProcessError(  # An InputError would discard the finished translations.
            f"The translator {config.name} ended with status {process.wait()}. "
            "If it ran out of memory, lower translate.batch_size."
        )

    def translate(sentences: list[str]) -> list[str]:
        with contextlib.suppress(BrokenPipeError):  # The missing answer tells more.
            print(json.dumps(sentences), file=process.stdin, flush=True)
        return answer()

    with process:
        try:
            if failure := answer():
                raise _refusal(failure, config, python)
            yield translate
        finally:
            process.kill()


def _refusal(failure: dict[str, Any], config: TranslatorConfig, python: str) -> InputError:
    cause = failure["error"].strip().partition("\n")[0].rstrip(".")
    if failure["import"]:
        return InputError(
            f"Translating needs PyTorch and transformers, and {python} says: {cause}.\n"
            "In sumlab's folder, run pip install '.[translate]', or give another venv's "
            "--translate.python=PATH."
        )
    return InputError(
        f"The translator {config.name} cannot be loaded: {cause}.\n"
        "Give another as --set=translate.model=NAME, such as google/flan-t5-base."
    )


def _garble(sentence: str, config: TranslatorConfig) -> str:
    draw = random.Random(f"{config.source} {config.target} {sentence}")
    *words, last = sentence.split()
    words = [word for word in words if draw.random() >= _DROPPED]
    for index in range(len(words) - 1):
        if draw.random() < _SWAPPED:
            words[index : index + 2] = words[index + 1], words[index]
    return " ".join([*words, last])


def _write(path: Path, examples: Iterator[Example], translate: Translator) -> None:
    with open_journal(path, made_from=path.parent.name) as journal:
        if done := sum(1 for _ in journal.rows()):
            logger.info("resuming after %s translations", f"{done:,}")
        rest = track(itertools.islice(examples, done, None), "translation")
        for window in chunked(rest, _STAGE_WINDOW):
            journal.append(list(_rows(translate(window))))
        write_rows(path, journal.rows())


def _rows(examples: Iterable[Example]) -> Iterator[dict[str, Any]]:
    return ({"id": example.id, "documents": list(example.documents)} for example in examples)
