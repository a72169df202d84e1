"""The unit of data."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Example:
    """Text to summarize. It holds no token ids, since those belong to each system."""

    id: str
    documents: tuple[str, ...]
    references: tuple[str, ...] = ()  # Each has one sentence a line.
    query: str | None = None

    @property
    def text(self) -> str:
        """All the documents as one text, for systems that read only one."""
        return "\n\n".join(self.documents)
