"""A table as plain text for a terminal: its grid, and its most important notes."""

from dataclasses import replace

from seedwise.render import footnotes, terminal_notes
from seedwise.render.formats import note_column, text_columns
from seedwise.render.grid import grid, wrapped
from seedwise.render.terminal_notes import HIDDEN, MAX_LINES
from seedwise.results.caveats import WARNING, Kind, legend
from seedwise.results.table import Table
from seedwise.wording import printable

_MAX_ROWS, _FIRST_ROWS = 2_000, 40  # a longer table shows only its first rows


def as_terminal(table: Table, width: int = 100, all_notes: bool = False) -> str:
    if (rows := len(table.frame)) > _MAX_ROWS:
        part = f"The first {_FIRST_ROWS} of {rows:,} rows. --format csv gives all rows."
        caveats = [*table.caveats, legend(part)]
        table = replace(table, frame=table.frame[:_FIRST_ROWS], caveats=caveats)
    notes = footnotes.footnotes(table)
    texts, above = terminal_notes.full_texts(notes), []
    if not all_notes and terminal_notes.height(texts) > MAX_LINES:
        # The numbers cannot be read without their legend, so it moves and is never left out.
        above = [note for note in notes if note.caveat.kind is Kind.LEGEND and not note.rows]
        notes = [note for note in notes if note not in above]
        texts = terminal_notes.full_texts(notes)
    is_cut = not all_notes and terminal_notes.height(texts) > MAX_LINES
    if is_cut:
        texts = terminal_notes.most_important(notes, MAX_LINES - 1)
    hidden = [note for note in notes if note not in texts]
    marks = footnotes.marks(
        footnotes.numbered([*texts]) | dict.fromkeys(hidden, HIDDEN), len(table.frame)
    )
    hides_row_warning = any(note.rows and note.caveat.severity is WARNING for note in hidden)
    is_in_all_rows = all(HIDDEN in row_marks for row_marks in marks)
    if is_in_all_rows and not hides_row_warning:  # the mark would say nothing
        marks = [row_marks[:-1] for row_marks in marks]
    under = terminal_notes.lines(texts)
    if is_cut:
        is_marked = any(HIDDEN in row_marks for row_marks in marks)
        under.append(terminal_notes.describe_hidden(hidden, is_marked))

    lines = [line for note in above for line in wrapped(note.line(""), width)]
    if table.frame.empty:
        lines.append("No rows.")
    else:
        columns = [*text_columns(table), *note_column(marks)]
        facts = _metric_fact(table) if hidden else []
        lines += grid(columns, width, facts)
    if under:
        lines += ["", *(line for sentence in under for line in wrapped(sentence, width))]
    return "\n".join(lines) + "\n"


def _metric_fact(table: Table) -> list[str]:
    """Return "metric: NAME" if no column shows it, since the note with it may be left out."""
    is_hidden = "metric" in table.frame and "metric" not in (table.shown or table.frame)
    names = table.frame["metric"].dropna().unique() if is_hidden else []
    return [f"metric: {printable(str(names[0]))}"] if len(names) == 1 else []
