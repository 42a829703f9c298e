"""Other tools' own formats. Each adapter turns one into a plain table of predictions."""

from typing import Protocol

from seedwise.data.formats.text_table import TextTable
from seedwise.importer.formats import fasttext, lm_eval, pipeline, zero_shot
from seedwise.importer.labels import LabelDecoder


class Adapter(Protocol):
    """A module of this package."""

    KIND: str  # what such a file is, for messages

    def recognises(self, table: TextTable) -> bool: ...

    def convert(self, table: TextTable, decoder: LabelDecoder) -> TextTable:
        """With columns that the importer knows, such as id, prediction and scores."""


ADAPTERS: list[Adapter] = [lm_eval, pipeline, zero_shot, fasttext]
