"""Other tools' own formats. Each adapter turns one into a plain table of predictions."""

from typing import Protocol

from seedwise.data.formats.text_table import TextTable
from seedwise.importer.formats import fasttext, lm_eval, pipeline, zero_shot
from seedwise.importer.labels import LabelDecoder


class Adapter(Protocol):
    """What each module of this package provides."""

    KIND: str  # the format's name in messages

    def recognises(self, table: TextTable) -> bool: ...

    def convert(self, table: TextTable, decoder: LabelDecoder) -> TextTable:
        """Return a table with columns that the importer knows, such as prediction and scores."""


ADAPTERS: list[Adapter] = [lm_eval, pipeline, zero_shot, fasttext]
