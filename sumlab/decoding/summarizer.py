"""The interface of every system: examples go in, and summaries come out."""

import abc
import collections
import dataclasses
import logging
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example, Fact, digest_document
from sumlab.data.questions import answer_fields
from sumlab.text.keywords import holds

logger = logging.getLogger(__name__)

Ending = Literal["stop", "length_limit", "empty_input"]
Span = tuple[int, int]  # Offsets in a string, as in a slice.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summary:
    """A system's output for one example."""

    id: str
    text: str  # One sentence a line.
    ending: Ending = "stop"
    source_truncated: bool = False
    oracle: bool = False  # Made with sight of the references.
    p_gen: float | None = None  # If the model can copy, its mean probability of generating a word.
    answer: str | None = None  # To the example's query.
    evidence: tuple[Fact, ...] | None = None  # Where its sentences stand, in titled documents.
    include: tuple[str, ...] = ()  # The phrases and keywords that the summary was asked to contain.
    unmet: tuple[tuple[str, str], ...] = ()  # The phrases that it lacks, each with the reason.
    # Whatever else a system tells about this summary. Each entry becomes a field of the output
    # row, so its value must suit JSON, and its name must differ from the row's other fields.
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    trained_on: bool = False  # Its document is among the model's training examples.
    document_digest: str | None = dataclasses.field(default=None, compare=False)  # See `predict`.

    def to_row(self) -> dict[str, Any]:
        row: dict[str, Any] = {
            "id": self.id,
            "summary": self.text,
            "ending": self.ending,
            "source_truncated": self.source_truncated,
        }
        row |= {name: True for name in ("oracle", "trained_on") if getattr(self, name)}
        optional = {"p_gen": self.p_gen, **self.details, "document_digest": self.document_digest}
        row |= {k: v for k, v in optional.items() if v is not None and k not in row}
        if self.include:
            row |= {"include": list(self.include), "unmet": dict(self.unmet)}
        return row | answer_fields(self.answer, self.evidence)


class Summarizer(abc.ABC):
    """Subclasses implement `generate`; callers use `summarize` or `predict`."""

    # An oracle is shown the references, and every summary of its says so.
    oracle: bool = False
    seen: Container[Example] = ()  # Its training examples, whose summaries are marked `trained_on`.

    @abc.abstractmethod
    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        """One summary for each example, in order. Only an oracle's examples have references."""

    def predict(self, examples: Iterable[Example]) -> Iterator[Summary]:
        """Summarizes examples. Only an oracle is shown their references, answers and evidence.

        Each summary gets a digest of its document, so that the scorer can notice when it is given
        other data than the summaries were made from.
        """
        asked: collections.deque[tuple[str, str | None, tuple[str, ...], bool]] = (
            collections.deque()
        )

        def show(example: Example) -> Example:
            digest = digest_document(example.text)
            asked.append((example.id, digest, example.include, example in self.seen))
            return _with_references(example) if self.oracle else _without_gold(example)

        warned = False
        for summary in self.generate(map(show, examples)):
            id_, digest, include, seen = asked.popleft()
            if summary.id != id_:
                raise InputError(
                    f"{type(self).__name__} gave the summary of {summary.id!r} for the example "
                    f"{id_!r}. Let `generate` yield one for each example, in order and with its id."
                )
            summary = dataclasses.replace(
                _checked(summary, include), document_digest=digest, trained_on=seen
            )
            if summary.unmet and not warned:
                warned = True
                message = "The summary of %r lacks %r: %s. Each row's `unmet` lists such phrases."
                logger.warning(message, summary.id, *summary.unmet[0])
            yield dataclasses.replace(summary, oracle=True) if self.oracle else summary

    def summarize(self, texts: Iterable[str]) -> list[str]:
        """One summary for each text, with one sentence a line."""
        if isinstance(texts, str):
            raise InputError("summarize takes a list of texts; for one, call summarize([text]).")
        examples = []
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise InputError(f"Text {index} is a {type(text).__name__}, not a string.")
            examples.append(Example(id=str(index), documents=(text,)))
        return [summary.text for summary in self.predict(examples)]


class Trace(NamedTuple):
    """How a model wrote each word of one summary. report.html shows it."""

    text: str  # The summary.
    words: list[Span]  # Each decoded token's place in `text`; empty if the text does not spell it.
    source: list[Span]  # The place in `Example.text` of each token that the model read.
    attention_TS: np.ndarray
    p_gen_T: np.ndarray


@runtime_checkable
class Tracer(Protocol):
    """A `Summarizer` whose summaries have a `p_gen` may also offer `trace`."""

    def trace(self, examples: Sequence[Example]) -> Iterator[Trace]:
        """Summarizes examples that are not empty, in order, as `predict` does."""


def _checked(summary: Summary, asked: tuple[str, ...]) -> Summary:
    """Finds in the text which phrases are missing. A system is trusted only for the reasons."""
    if not (include := tuple(dict.fromkeys((*asked, *summary.include)))):
        return summary
    reasons = dict.fromkeys(asked, "this system cannot be made to write it")
    reasons |= dict.fromkeys(summary.include, "its tokens were forced, but spell it otherwise")
    if summary.ending == "empty_input":
        reasons = dict.fromkeys(include, "the input is empty")
    reasons |= summary.unmet
    unmet = tuple(
        (phrase, reasons[phrase]) for phrase in include if not holds(summary.text, phrase)
    )
    return dataclasses.replace(summary, include=include, unmet=unmet)


def _without_gold(example: Example) -> Example:
    return dataclasses.replace(example, references=(), answer=None, evidence=None)


def _with_references(example: Example) -> Example:
    if not example.references:
        raise InputError(
            f"An oracle needs reference summaries, and example {example.id!r} has none.\n"
            "Give it data that has them, or choose another system, such as textrank."
        )
    return example
