"""What the core needs of a tokenizer."""

from typing import ClassVar, Protocol, Self

UNKNOWN = "[UNK]"  # How every system spells a token that it cannot name.


class Tokenizer(Protocol):
    kind: ClassVar[str]
    filename: ClassVar[str]
    start_id: ClassVar[int]
    end_id: ClassVar[int]
    unknown_id: ClassVar[int]

    @property
    def size(self) -> int:
        """The number of ids, reserved ones included."""

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self: ...
