"""The page of a study file's keys, from the schema."""

import json
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from support.reference.markdown import GENERATED, code, document, link, table

from seedwise.spec import study
from seedwise.spec.data import DataSpec
from seedwise.spec.linear_recipes import LinearRecipe
from seedwise.spec.network_recipes import NetworkRecipe, WordRecipe
from seedwise.spec.prompted_recipes import LocalPromptedRecipe, PromptedRecipe, ServedRecipe
from seedwise.spec.recipe import Feature, Recipe, every_kind
from seedwise.spec.search import SearchSpec
from seedwise.wording import listing

OTHER_TABLES = {
    "data": DataSpec,
    "vary": study.VarySpec,
    "settle": study.SettleSpec,
    "compute": study.ComputeSpec,
    "slurm": study.SlurmSpec,
    "ray": study.RaySpec,
}
# Classes whose keys get a section, which their subclasses then refer to.
_FAMILIES = (NetworkRecipe, WordRecipe, LinearRecipe, PromptedRecipe)
_VARIANTS = {LocalPromptedRecipe: " with `pretrained`", ServedRecipe: " with `endpoint`"}
_HEADINGS = ["Key", "Default", "Meaning"]


def _shown(value):
    is_empty = value in (None, [], {}, "") or isinstance(value, BaseModel)
    return "" if is_empty else f"`{json.dumps(value, separators=(',', ':'))}`"


def _meaning(field):
    text = " ".join(field.description.split())
    if get_origin(field.annotation) is Literal:
        text += f" Values: {code(get_args(field.annotation), ', ')}."
    return text


def _rows(schema, but=()):
    return [
        (f"`{key}`", "required" if field.is_required() else _shown(field.default), _meaning(field))
        for key, field in schema.model_fields.items()
        if key not in but
    ]


def _kinds_of(family):
    return {kind: name for kind, name in every_kind().items() if issubclass(kind, family)}


def _title(family):
    names = dict.fromkeys(f"`{name}`" for name in _kinds_of(family).values())
    return listing(names) + _VARIANTS.get(family, "")


def _default(family, key):
    """A key's default, with the kinds' names where their defaults differ."""
    by_value = {}
    for kind, name in _kinds_of(family).items():
        value = "automatic" if key in kind.chosen_keys else _shown(kind.default_of(key))
        by_value.setdefault(value, []).append(name)
    if len(by_value) == 1:
        return next(iter(by_value))
    return "; ".join(f"{', '.join(names)}: {value}" for value, names in by_value.items() if value)


def _model_section(family, described_in):
    """The keys that a kind or family adds. `described_in` has the section of each earlier row."""
    parent = next(base for base in family.__mro__[1:] if base in (*_FAMILIES, Recipe))
    title, rows, repeated = _title(family), [], {}
    for key, field in family.model_fields.items():
        row = f"`{key}`", _default(family, key), _meaning(field)
        if key in parent.model_fields:
            continue
        if described_in.setdefault(row, title) == title:
            rows.append(row)
        else:
            repeated.setdefault(described_in[row], []).append(key)
    rows[:0] = [(code(keys), "", f"As for {link(other)}.") for other, keys in repeated.items()]
    inherited = parent is not Recipe and f"Also takes the keys for {link(_title(parent))}."
    return [f"### {title}", inherited, table(_HEADINGS, rows)] if rows else []


def _model_sections():
    lineages = (reversed(kind.__mro__) for kind in every_kind())
    known = {*_FAMILIES, *every_kind()}
    families = dict.fromkeys(base for bases in lineages for base in bases if base in known)
    described_in = {}
    return [block for family in families for block in _model_section(family, described_in)]


def _features():
    """Which kind of model supports which feature. Kinds that are alike share a column."""
    by_answers = {}
    for kind in every_kind():
        answers = tuple("no" if feature in kind.unsupported else "yes" for feature in Feature)
        by_answers.setdefault(answers, []).append(_title(kind))
    headings = ["A model can", *(", ".join(titles) for titles in by_answers.values())]
    return table(headings, zip(Feature, *by_answers, strict=True))


def _table_section(title, owner, key, rows):
    return [f"## `[{title}]`", _meaning(owner.model_fields[key]), table(_HEADINGS, rows)]


def page():
    top = study.StudySpec
    model_rows = [*_rows(Recipe), *_rows(study.ModelSpec, but=["search"])]
    blocks = [
        "# Keys of a study file",
        GENERATED,
        "An unknown key is an error. [Studies](studies.md) has examples.",
        "## The top of the file",
        table(_HEADINGS, _rows(top, but=["models", *OTHER_TABLES])),
        *_table_section("models.NAME", top, "models", model_rows),
        "The other keys depend on `architecture`.",
        *_model_sections(),
        "### What each kind of model supports",
        _features(),
        *_table_section("models.NAME.search", study.ModelSpec, "search", _rows(SearchSpec)),
    ]
    for key, schema in OTHER_TABLES.items():
        blocks += _table_section("data.NAME" if key == "data" else key, top, key, _rows(schema))
    return document(*blocks)
