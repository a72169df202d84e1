"""The interface of every system: examples go in, and summaries come out."""

import abc
import collections
import dataclasses
import functools
import logging
import math
import numbers
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, overload, runtime_checkable

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example, Fact, digest_document
from sumlab.data.questions import answer_fields
from sumlab.text.keywords import holds

logger = logging.getLogger(__name__)

Ending = Literal["stop", "length_limit", "empty_input"]
Span = tuple[int, int]  # Offsets in a string, as in a slice.

MOST_CANDIDATES = 128
_NO_TOKENS = (
    "This system does not write token by token, so it has no {}. "
    "Use a model that does, such as a pointer-generator or a Transformer."
)


class Candidate(NamedTuple):
    summary: str
    log_prob: float  # What `Summarizer.log_prob` gives for that text.


class Replay(NamedTuple):
    """What a model does along one summary of T tokens, the end token included."""

    summary: str
    tokens: list[str]
    log_probs: np.ndarray  # [T]. Their sum is the summary's `log_prob`.
    source: list[str]  # The S tokens that the model read.
    attention: np.ndarray  # [T, S]
    p_gen: np.ndarray | None  # [T], if the model can copy.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summary:
    """A system's output for one example."""

    id: str
    text: str  # One sentence a line.
    ending: Ending = "stop"
    source_truncated: bool = False
    oracle: bool = False  # Made with sight of the references.
    p_gen: float | None = None  # If the model can copy, its mean probability of generating a word.
    candidates: tuple[Candidate, ...] | None = None  # If they were asked for. `text` is the first.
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
        if self.candidates is not None:  # JSON has no infinity.
            row["candidates"] = [
                {"summary": text, "log_prob": log_prob if math.isfinite(log_prob) else None}
                for text, log_prob in self.candidates
            ]
        if self.include:
            row |= {"include": list(self.include), "unmet": dict(self.unmet)}
        return row | answer_fields(self.answer, self.evidence)


class Summarizer(abc.ABC):
    """Subclasses implement `generate`; callers use `summarize` or `predict`."""

    # An oracle is shown the references, and every summary of its says so.
    oracle: bool = False
    seen: Container[Example] = ()  # Its training examples, whose summaries are marked `trained_on`.
    # What `load` was given, unless this is a baseline.
    path: Any
    settings: Mapping[str, Any]
    open_module: Callable[[], Any] | None = None  # Gives `module`, when that is first asked for.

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

    @overload
    def summarize(self, texts: Iterable[str | Example]) -> list[str]: ...

    @overload
    def summarize(
        self, texts: Iterable[str | Example], *, candidates: int
    ) -> list[list[Candidate]]: ...

    def summarize(
        self, texts: Iterable[str | Example], *, candidates: int | None = None
    ) -> list[str] | list[list[Candidate]]:
        """One summary for each text, with one sentence a line.

        With `candidates`, each text gets a list of so many different ones, or as many as the search
        finds. The best by the search's own score, which includes its length penalty, comes first.
        """
        examples = _examples(texts, "summarize")
        if candidates is None:
            return [summary.text for summary in self.predict(examples)]
        if not isinstance(candidates, numbers.Integral) or not 1 <= candidates <= MOST_CANDIDATES:
            raise InputError(f"Ask for 1 to {MOST_CANDIDATES} candidates, not {candidates!r}.")
        summaries = self.with_candidates(int(candidates)).predict(examples)
        return [list(summary.candidates or ()) for summary in summaries]

    def log_prob(self, texts: Iterable[str | Example], summaries: Iterable[str]) -> list[float]:
        """The natural log of the model's probability of each summary, given its text.

        It is the sum over the summary's tokens and the end token, with no penalty or temperature.
        """
        replays = self._replay(_examples(texts, "log_prob"), summaries, attention=False)
        return [float(replay.log_probs.sum()) for replay in replays]

    def attention(
        self, texts: Iterable[str | Example], summaries: Iterable[str] | None = None
    ) -> list[Replay]:
        """Each token's attention, p_gen and log p, along the given summaries or the model's own."""
        examples = _examples(texts, "attention")
        if summaries is None:
            self.replay([], [], attention=True)  # A system that has none says so before it works.
            summaries = self.summarize(examples)
        return self._replay(examples, summaries, attention=True)

    @functools.cached_property
    def module(self) -> Any:
        """The Flax module with the model's weights. Changing it does not change the summaries."""
        if self.open_module is None:
            raise InputError("This system has no Flax module. Load a trained model.")
        return self.open_module()

    def with_candidates(self, count: int) -> "Summarizer":
        """The same system, whose summaries have `candidates`. Subclasses that can, override it."""
        raise InputError(_NO_TOKENS.format("candidates"))

    def with_few_shapes(self) -> "Summarizer":
        """The same system, padded so that single texts need only what `warm_up` compiles."""
        return self

    def warm_up(self) -> Iterator[None]:
        """Compiles a program at each step, the most needed first."""
        return iter(())

    def replay(
        self, examples: Sequence[Example], summaries: Sequence[str], *, attention: bool
    ) -> list[Replay]:
        """Serves `log_prob` and `attention`. Without `attention`, only `log_probs` are needed."""
        raise InputError(_NO_TOKENS.format("attention" if attention else "log-probabilities"))

    def _replay(
        self, examples: list[Example], summaries: Iterable[str], *, attention: bool
    ) -> list[Replay]:
        if isinstance(summaries, str):
            raise InputError("The summaries must be a list; for one, give [summary].")
        summaries = list(summaries)
        for index, summary in enumerate(summaries):
            if not isinstance(summary, str):
                raise InputError(f"Summary {index} is a {type(summary).__name__}, not a string.")
        if len(summaries) != len(examples):
            raise InputError(
                f"Each text needs one summary, but they number {len(examples)} and "
                f"{len(summaries)}. To score several summaries of a text, repeat the text."
            )
        shown = list(map(_with_references if self.oracle else _without_gold, examples))
        return self.replay(shown, summaries, attention=attention)


class Trace(NamedTuple):
    """How a model wrote each word of one summary. report.html shows it."""

    text: str  # The summary.
    words: list[Span]  # Each decoded token's place in `text`; empty if the text does not spell it.
    source: list[Span]  # The place in `Example.text` of each token that the model read.
    attention_TS: np.ndarray
    p_gen_T: np.ndarray | None


@runtime_checkable
class Tracer(Protocol):
    """A `Summarizer` whose summaries have a `p_gen` may also offer `trace`."""

    def trace(self, examples: Sequence[Example]) -> Iterator[Trace]:
        """Summarizes examples that are not empty, in order, as `predict` does."""


def _examples(texts: Iterable[str | Example], method: str) -> list[Example]:
    if isinstance(texts, str | Example):
        raise InputError(f"{method} takes a list of texts; for one, call {method}([text]).")
    examples = []
    for index, text in enumerate(texts):
        if not isinstance(text, str | Example):
            raise InputError(f"Text {index} is a {type(text).__name__}, not a string.")
        examples.append(
            Example(id=str(index), documents=(text,)) if isinstance(text, str) else text
        )
    return examples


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
