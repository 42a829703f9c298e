"""Writes the manual's reference pages from the code, so that each thing is described once."""

from support.reference import commands, fields, files, keys, python
from support.reference.fields import COMMAND_FIELDS
from support.reference.python import public_verbs

__all__ = ["COMMAND_FIELDS", "PAGES", "public_verbs"]

PAGES = {  # by their paths under docs/
    "reference/commands.md": commands.page,
    "reference/python.md": python.page,
    "reference/study-keys.md": keys.page,
    "reference/fields.md": fields.page,
    "contributing/files.md": files.page,
}
