"""What a terminal prints under a table: five lines, unless all are asked for.

The choice of notes does not depend on the terminal's width. Each kind of caveat gets a line
before any gets a second, and no note is shown while a more severe one is hidden.
"""

from collections import Counter
from collections.abc import Sequence

from seedwise.render import footnotes
from seedwise.render.footnotes import Footnote
from seedwise.render.grid import wrapped
from seedwise.results.caveats import CAUTION, WARNING
from seedwise.wording import count

MAX_LINES, _WIDTH = 5, 100
HIDDEN = "+"  # in a row's marks, for its notes that are not shown
_FLAG = "--all-notes"

Texts = dict[Footnote, str]


def full_texts(notes: Sequence[Footnote]) -> Texts:
    """Return each note's whole text, including its advice."""
    return {note: _warning_prefix(note) + note.caveat.text for note in notes}


def height(texts: Texts) -> int:
    """Return the number of lines that the notes take at a fixed width."""
    return sum(len(wrapped(line, _WIDTH)) for line in lines(texts))


def lines(texts: Texts) -> list[str]:
    """Return each note's text, after its footnote number if it has one."""
    return [note.line(mark, texts[note]) for note, mark in footnotes.numbered([*texts]).items()]


def most_important(notes: Sequence[Footnote], room: int) -> Texts:
    """Return the notes that fit in `room` lines, in their order.

    A note keeps its advice only if the advice takes no further line.
    """
    brief = {}
    for note, text in full_texts(notes).items():
        statement = _warning_prefix(note) + note.caveat.statement
        brief[note] = min(text, statement, key=lambda version: height({note: version}))
    priority, seen = {}, Counter[object]()
    for note in notes:
        priority[note] = note.caveat.severity, seen[note.caveat.topic or note]
        seen[note.caveat.topic or note] += 1
    kept: Texts = {}
    mildest_shown = max(note.caveat.severity for note in notes)
    for note in sorted(notes, key=priority.__getitem__):
        if note.caveat.severity > mildest_shown:
            break
        if height(kept | {note: brief[note]}) <= room:
            kept[note] = brief[note]
        elif not kept:
            return {note: _truncate(brief[note], room)}
        else:
            mildest_shown = note.caveat.severity
    return {note: kept[note] for note in notes if note in kept}


def _truncate(text: str, room: int) -> str:
    """Cut a long note to `room` lines, and leave space for a mark and the dots."""
    return " ".join(wrapped(text, _WIDTH - 8)[:room]) + " ..."


def _warning_prefix(note: Footnote) -> str:
    return "Warning: " if note.caveat.severity is WARNING else ""


def describe_hidden(hidden: Sequence[Footnote], is_marked: bool) -> str:
    """Return one line that counts the hidden notes, and names the most severe of them."""
    if not hidden:
        return f"{_FLAG} shows these notes in full."
    start = (f"({HIDDEN}) " if is_marked else "") + count(len(hidden), "more note")
    end = f". {_FLAG} shows all."
    severity = min(note.caveat.severity for note in hidden)
    if severity > CAUTION:
        return start + end
    most_severe = [note.caveat for note in hidden if note.caveat.severity is severity]
    start += f", with {count(len(most_severe), severity.name.lower())}"
    topics = list(dict.fromkeys(filter(None, (caveat.topic for caveat in most_severe))))
    for named in range(len(topics), 0, -1):
        more = ", ..." if named < len(topics) else ""
        if len(line := f"{start} ({', '.join(topics[:named])}{more}){end}") <= _WIDTH:
            return line
    return start + end
