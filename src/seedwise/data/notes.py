"""Notes on a set: sentences that a reader of its results must know."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

# `blank_rows` says that `import --blank drop` took some rows' labels away.
NoteKind = Literal["plain", "partial_copy", "sample", "blank_rows"]


@dataclass(frozen=True)
class Note:
    """A sentence about a set, with facts for code to read. Notes with equal text are equal."""

    text: str
    kind: NoteKind = field(default="plain", compare=False)
    # The name of the set, if the text starts with that name.
    about: str | None = field(default=None, compare=False)
    # For a sample: the number of rows that it was drawn from.
    source_rows: int | None = field(default=None, compare=False)
    # A part of the text that lists values of the user's data, and that other people must not see.
    private: str = field(default="", compare=False)

    def shared(self, censor: Callable[[str], str] = str) -> Self:
        """Return the note without its private part. `censor` may take more out of the text."""
        return replace(self, text=censor(self.text.replace(self.private, "")), private="")
