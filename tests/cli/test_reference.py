"""The generated reference leaves out no command, flag, keyword, key or field."""

import inspect
import re

import pytest
from support import surface
from support.reference import COMMAND_FIELDS, PAGES, public_verbs
from support.reference.commands import every_command
from support.reference.keys import OTHER_TABLES
from support.reference.python import command_of

from seedwise.spec.recipe import every_kind
from seedwise.spec.search import SearchSpec
from seedwise.spec.study import ModelSpec, StudySpec

SCHEMAS = [StudySpec, ModelSpec, SearchSpec, *OTHER_TABLES.values(), *every_kind()]


@pytest.fixture(scope="module")
def pages():
    return {name.removeprefix("reference/"): page() for name, page in PAGES.items()}


def sections(page):
    return dict(section.split("\n", 1) for section in page.split("\n## ")[1:])


def test_every_flag_is_named_under_its_command(pages):
    by_heading = sections(pages["commands.md"])
    groups = {"seedwise", "seedwise data", "seedwise folder"}
    missing = []
    for command, flags in surface.commands().items():
        if command in groups:
            continue
        text = by_heading[command.removeprefix("seedwise ")]
        text += by_heading["Reading a data file"] if "#reading-a-data-file" in text else ""
        named = {*re.findall(r"--[\w-]+", text), "--format", "--all-notes"}
        missing += [(command, flag) for flag in flags if flag[0] == "-" and flag not in named]
    assert missing == []
    assert all(f"| `{flag}" in by_heading["Shared flags"] for flag in ("--format", "--all-notes"))


def test_every_command_flag_and_argument_has_a_description():
    commands = every_command()
    assert [name for name, command in commands.items() if not command.help] == []
    bare = [
        (name, parameter.name)
        for name, command in commands.items()
        for parameter in command.params
        if not (parameter.help or "").removesuffix("Can be repeated.").strip()
    ]
    assert bare == []


def test_every_keyword_is_a_flag_or_is_described_on_the_python_page(pages):
    introduction, *entries = re.split(r"\n- \[?`(?=seedwise\.|study\.)", pages["python.md"])
    by_name = {entry.partition("(")[0]: entry.partition(")`")[2] for entry in entries}
    missing = []
    for name, verb in public_verbs().items():
        text, command = by_name[name], command_of(verb)
        described = {"self", *re.findall(r"`(\w+)`", text + introduction.partition("differ:")[2])}
        described |= {p.name for p in every_command()[command].params} if command else set()
        for other in re.findall(r"arguments are those of `([\w.]+)`", text):
            (same, *_) = (v for n, v in public_verbs().items() if n.endswith(other.lower()))
            described |= set(inspect.signature(same).parameters)
        missing += [(name, k) for k in inspect.signature(verb).parameters if k not in described]
    assert missing == []


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.__name__)
def test_every_key_has_a_description_and_is_on_the_page(schema, pages):
    for key, field in schema.model_fields.items():
        assert field.description, key
        assert re.search(rf"^\| `{key}` |^## `\[.*\b{key}\b", pages["study-keys.md"], re.M), key


def test_every_field_is_named_under_its_command(pages):
    by_heading = sections(pages["fields.md"])
    for name, fields in COMMAND_FIELDS.items():
        text = by_heading[name.partition(" --")[0]]
        assert [field.name for field in fields if f"`{field.name}`" not in text] == [], name
