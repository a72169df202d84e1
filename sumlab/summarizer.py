"""What every system offers: examples in, summaries out."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from sumlab.data.example import Example
from sumlab.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summary:
    """A system's output for one example."""

    id: str
    text: str  # One sentence a line.
    ending: Literal["stop", "length_limit", "empty_input"] = "stop"
    source_truncated: bool = False

    def to_row(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "summary": self.text,
            "ending": self.ending,
            "source_truncated": self.source_truncated,
        }


class Summarizer(abc.ABC):
    """Subclasses implement `generate`; callers use `summarize` or `predict`."""

    @abc.abstractmethod
    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        """One summary for each example, in order. The examples have no references."""

    def predict(self, examples: Iterable[Example]) -> Iterator[Summary]:
        """Summarizes examples with their references hidden from the system."""
        return self.generate(dataclasses.replace(example, references=()) for example in examples)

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
