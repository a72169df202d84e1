"""The unit of data."""

import dataclasses
import hashlib

Fact = tuple[str, int]  # A document's title, and the number of one of its lines, from 0.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Example:
    """Text to summarize. It holds no token ids, since those belong to each system."""

    id: str
    documents: tuple[str, ...]
    references: tuple[str, ...] = ()  # Each has one sentence a line.
    query: str | None = None
    # One for each document, if any. Those documents have one sentence a line, which may be blank.
    titles: tuple[str, ...] = ()
    # The answer to the query, and the sentences that support it. Like references, these are gold.
    answer: str | None = None
    evidence: tuple[Fact, ...] | None = None
    include: tuple[str, ...] = ()  # Words and phrases that the summary must hold.

    @property
    def text(self) -> str:
        """All the documents as one text, for systems that read only one."""
        return "\n\n".join(self.documents)

    @property
    def reference(self) -> str:
        """The one that systems train on: the first that is not blank, or else nothing."""
        return next(filter(str.strip, self.references), "")


_NOT_WORDS = bytes(code for code in range(128) if not chr(code).isalnum())


def digest_document(text: str) -> str | None:
    """Tells documents apart, whatever their case, spacing and ASCII punctuation. None if blank.

    Stored outputs hold it, so it must never change.
    """
    content = text.lower().encode(errors="surrogatepass").translate(None, _NOT_WORDS)
    return hashlib.sha256(content).hexdigest()[:16] if content else None
