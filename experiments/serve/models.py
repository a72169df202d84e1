"""The page's models. Each gives a column: its summary, what that copies, and its attention."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from more_itertools import ilen, roundrobin, take

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import user_path
from sumlab.data import synthetic
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.report.page.marks import Article
from sumlab.report.page.traces import thin
from sumlab.runs.ready import labelled
from sumlab.systems.models import CONFIG, load
from sumlab.systems.system import find_named

from . import spans

_ID = "the page's text"

# Its column says which words a summary lacks, so the terminal need not.
logging.getLogger(Summarizer.__module__).addFilter(lambda record: _ID not in (record.args or ()))

_REMEMBERED = 32  # Columns of each model, so that Back and a reload search nothing again.
_WARM_UP_WORDS = (40, 80, 160, 320, 640, 1280)
# Programs that several threads start on several devices could wait for one another for ever.
_NETWORKS = ThreadPoolExecutor(1)


class Model:
    def __init__(self, label: str, summarizer: Summarizer) -> None:
        self.label = label
        self._summarizer = summarizer.with_few_shapes()
        self._searches = False
        with contextlib.suppress(InputError):  # Only a search has candidates.
            self._searches = bool(summarizer.with_candidates(1))
        self.compiling = self._searches or bool(summarizer.open_module)
        # A user's baseline need not be safe among threads, so it gets one of its own.
        self._worker = _NETWORKS if self.compiling else ThreadPoolExecutor(1)
        self._asked = functools.lru_cache(_REMEMBERED)(
            lambda text, required: self._worker.submit(self._column, text, required)
        )

    def column(self, text: str, required: tuple[str, ...]) -> dict[str, Any]:
        if (answer := self._asked(text, required)).exception():
            self._asked.cache_clear()  # It may go well the next time.
        return answer.result()

    def warm_up(self) -> Iterator[None]:
        """Queues one step at a time, so that a column need not wait for the rest."""
        steps = self._summarizer.warm_up() if self._searches else self._read_growing_texts()
        while self.compiling and self._worker.submit(take, 1, steps).result():
            yield
        self.compiling = False

    def _read_growing_texts(self) -> Iterator[None]:
        words = " ".join(synthetic.generate("test", index).text for index in range(40)).split()
        for count in _WARM_UP_WORDS:
            with contextlib.suppress(InputError):  # Its column will say why.
                self._summarizer.summarize([" ".join(words[:count])])
            yield

    def _column(self, text: str, required: tuple[str, ...]) -> dict[str, Any]:
        example, start = Example(id=_ID, documents=(text,)), time.monotonic()
        summary, notes = self._summarize(example, required)
        marks = Article(example).mark(summary.text)
        marks["required"] = spans.find_phrases(required, summary.text)
        if not self._searches:
            notes.append(
                "It does not write token by token: it has no attention, and forces no words."
            )
        elif summary.text.strip():
            try:
                [replay] = self._summarizer.attention([example], [summary.text])
            except InputError as error:
                notes.append(f"No attention is shown. {error}")
            else:
                marks |= thin(trace) if (trace := spans.trace(replay, text)) else {}
        if summary.source_truncated:
            read = f"first {len(text[: marks['read']].split()):,} words" if "read" in marks else ""
            notes.append(f"It read only the {read or 'beginning'} of the text.")
        else:
            marks.pop("read", None)
        if summary.ending == "length_limit":
            notes.append("The summary was cut at its length limit.")
        if summary.trained_on:
            notes.append("This text is among the model's training examples.")
        facts = [f"{len(summary.text.split()):,} words", f"{time.monotonic() - start:.1f} s"]
        if summary.p_gen is not None:
            facts.append(f"p_gen {summary.p_gen:.2f}")
        lacking: dict[str, list[str]] = {}
        for phrase, reason in summary.unmet:
            lacking.setdefault(reason, []).append(f"“{phrase}”")
        warnings = [f"Lacks {', '.join(own)}: {reason}." for reason, own in lacking.items()]
        return {"text": summary.text, "facts": facts, "warnings": warnings, "notes": notes, **marks}

    def _summarize(self, example: Example, required: tuple[str, ...]) -> tuple[Summary, list[str]]:
        """A model that refuses phrases, as a sampling one does, still writes a summary."""
        try:
            [summary] = self._summarizer.predict([dataclasses.replace(example, include=required)])
        except InputError as error:
            if not required:
                raise
            [summary] = self._summarizer.predict([example])
            return summary, [f"It was given no required words. {error}"]
        return summary, []


def open_models(specs: Sequence[str], settings: Mapping[str, str]) -> list[Model]:
    """Settings under `search` go to the trained models, and all others to the baselines."""
    named = list(map(labelled, specs))
    own = [
        {p: v for p, v in settings.items() if p.startswith("search.") != _is_baseline(model)}
        for _, model in named
    ]
    for path in settings:
        if not any(path in some for some in own):
            raise InputError(
                f"No model here has the setting {path}. Trained models take search settings, "
                "such as search.beam_size, and baselines their own, such as sentences."
            )
    models = []
    for (label, model), some in zip(named, own, strict=True):
        if (summarizer := load(model, some)).oracle:
            raise InputError(
                f"{model} is an oracle, which needs a reference summary, and the page has none. "
                "Choose another system, such as textrank."
            )
        models.append(Model(label, summarizer))
    return models


def warm_up(models: Sequence[Model]) -> int:
    """Takes turns, so that every model is ready for a plain summary first. Counts the steps."""
    return ilen(roundrobin(*(model.warm_up() for model in models)))


def _is_baseline(model: str) -> bool:
    return bool(find_named(model)) and not (user_path(model) / CONFIG).exists()
