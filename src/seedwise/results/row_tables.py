"""Tables with a record for each row of a set. They are long, so they are built from frames."""

from collections.abc import Sequence

import pandas as pd

from seedwise.results import fields
from seedwise.results.axes import fields_for_study
from seedwise.results.builder import TableBuilder, free_name
from seedwise.results.fields import Field
from seedwise.results.table import Notes, Table


def row_table(
    frames: Sequence[pd.DataFrame], first: Sequence[Field], others: Sequence[Field], caveats: Notes
) -> Table:
    """Stack frames. The fields in `first` lead, and the `others` keep the frames' order."""
    names = fields.names_of(first)
    frame = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)
    frame = frame[list(dict.fromkeys([*names, *frame.columns]))]
    # A count that some frames lack would otherwise become a float.
    counts = [field.name for field in first if field.axis is fields.Axis.SIZE]
    counts += [field.name for field in others if field.kind is fields.COUNT and field.name in frame]
    frame = frame.astype(dict.fromkeys(counts, "Int64"))
    return Table.from_fields(frame, [*first, *others], caveats)


def label_fields(template: Field, labels: Sequence[str]) -> list[Field]:
    """Return a copy of `template` for each label, with the label in the place of `<label>`."""
    return [template.named(template.name.replace("<label>", label)) for label in labels]


def by_field(table: TableBuilder, column: str, per_label: Sequence[Field]) -> Field:
    """Return the field for a `by` column, with a name that no factor's or label's field has."""
    factors = fields_for_study(table.view, fields.FACTORS)
    taken = fields.names_of([*factors, *per_label])
    return fields.set_column(free_name(table.by_names[column], taken))
