"""What a terminal prints under a table: five lines, unless all are asked for.

Which notes those are does not depend on the terminal's width. Each kind of caveat gets a line
before any gets a second, and nothing is shown while something of a graver severity is not.
"""

from collections import Counter
from collections.abc import Sequence

from seedwise.render import footnotes
from seedwise.render.footnotes import Footnote
from seedwise.render.grid import wrapped
from seedwise.results.caveats import CAUTION, WARNING
from seedwise.wording import count

MOST_LINES, _WIDTH = 5, 100
HIDDEN = "+"  # in a row's marks, for its notes that are not shown
_FLAG = "--all-notes"

Texts = dict[Footnote, str]


def in_full(notes: Sequence[Footnote]) -> Texts:
    return {note: _lead(note) + note.caveat.text for note in notes}


def height(texts: Texts) -> int:
    return sum(len(wrapped(line, _WIDTH)) for line in lines(texts))


def lines(texts: Texts) -> list[str]:
    return [note.line(mark, texts[note]) for note, mark in footnotes.numbered([*texts]).items()]


def gravest(notes: Sequence[Footnote], room: int) -> Texts:
    """Those that fit so many lines, in their order. Advice stays where it takes no further line."""
    brief = {}
    for note, text in in_full(notes).items():
        statement = _lead(note) + note.caveat.statement
        brief[note] = min(text, statement, key=lambda each: height({note: each}))
    turns, seen = {}, Counter[object]()
    for note in notes:
        turns[note] = note.caveat.severity, seen[note.caveat.topic or note]
        seen[note.caveat.topic or note] += 1
    kept: Texts = {}
    least = max(note.caveat.severity for note in notes)
    for note in sorted(notes, key=turns.__getitem__):
        if note.caveat.severity > least:
            break
        if height(kept | {note: brief[note]}) <= room:
            kept[note] = brief[note]
        elif not kept:
            return {note: _opening(brief[note], room)}
        else:
            least = note.caveat.severity
    return {note: kept[note] for note in notes if note in kept}


def _opening(text: str, room: int) -> str:
    """Of a note that is too long by itself. It leaves room for a mark and the dots."""
    return " ".join(wrapped(text, _WIDTH - 8)[:room]) + " ..."


def _lead(note: Footnote) -> str:
    return "Warning: " if note.caveat.severity is WARNING else ""


def rest(hidden: Sequence[Footnote], is_marked: bool) -> str:
    """One line for the notes that are not shown, which names the gravest of them."""
    if not hidden:
        return f"{_FLAG} shows these notes in full."
    start = (f"({HIDDEN}) " if is_marked else "") + count(len(hidden), "more note")
    end = f". {_FLAG} shows all."
    severity = min(note.caveat.severity for note in hidden)
    if severity > CAUTION:
        return start + end
    grave = [note.caveat for note in hidden if note.caveat.severity is severity]
    start += f", with {count(len(grave), severity.name.lower())}"
    topics = list(dict.fromkeys(filter(None, (caveat.topic for caveat in grave))))
    for named in range(len(topics), 0, -1):
        more = ", ..." if named < len(topics) else ""
        if len(line := f"{start} ({', '.join(topics[:named])}{more}){end}") <= _WIDTH:
            return line
    return start + end
