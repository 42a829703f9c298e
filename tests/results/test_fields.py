import re
from pathlib import Path

import pandas as pd
import pytest
from support.reference import COMMAND_FIELDS

import seedwise
from seedwise.api.commands import TABLE_COMMANDS, table_of
from seedwise.render.formats import text_columns
from seedwise.results import fields
from seedwise.results.fields import NUMBER, P_VALUE, SETTING, Field
from seedwise.results.table import Table, stacked

PAIRS = Path(__file__).parents[1] / "release/format-2/pairs/results"


def test_every_table_command_is_in_the_reference():
    assert {name.replace("_", "-") for name in TABLE_COMMANDS} <= set(COMMAND_FIELDS)


@pytest.mark.parametrize("command", COMMAND_FIELDS)
def test_each_field_has_one_name_a_heading_and_a_meaning(command):
    declared = COMMAND_FIELDS[command]
    assert len(set(fields.names_of(declared))) == len(declared)
    assert all(field.heading and field.meaning for field in declared)


@pytest.mark.parametrize("command", ["scores", "examples", "predictions", "trials", "status"])
def test_a_table_has_the_fields_of_the_reference_in_its_order(command):
    table = table_of(getattr(seedwise.Study, command))(seedwise.open(PAIRS))
    assert fields.names_of(table.fields) == list(table.frame)
    patterns = (re.sub(r"<\w+>", r"\\S+( \\S+)*", field.name) for field in COMMAND_FIELDS[command])
    listed = "".join(f"({pattern} )?" for pattern in [*patterns, "note"])
    assert re.fullmatch(listed, " ".join(table.frame) + " ")


def printed(table):
    return {column.name: column.cells for column in text_columns(table)}


def test_a_value_is_printed_by_its_kind_and_not_by_its_name():
    frame = pd.DataFrame({"p_value": [1e-5], "chance": [1e-5], "rate": [1e-5]})
    declared = [
        Field("p_value", "", NUMBER),
        Field("chance", "", P_VALUE),
        Field("rate", "", SETTING),
    ]
    cells = printed(Table(frame, fields=declared))
    assert cells == {"p_value": ["0.0000"], "chance": ["<0.0001"], "rate": ["1e-05"]}


def test_only_a_declared_interval_becomes_one_column():
    frame = pd.DataFrame({"drop": [0.5], "drop_ci_low": [0.25], "drop_ci_high": [0.75]})
    assert list(printed(Table(frame))) == list(frame)
    declared = Table(frame, fields=fields.interval("", of="drop"))
    assert printed(declared)["95% interval"] == ["0.2500 to 0.7500"]


def test_visibility_decides_what_people_see():
    frame = pd.DataFrame({"mean": [0.0], "sd": [0.0], "min": [0.5], "max": [0.5], "other": [1]})
    declared = [fields.MEAN, fields.SD.if_any, fields.MIN.if_any, fields.MAX.hidden]
    assert Table.from_fields(frame, declared, []).shown == ["mean", "min", "other"]


def test_stacked_tables_keep_the_fields_of_each():
    first = Table(pd.DataFrame({"mean": [0.5]}), fields=[fields.MEAN])
    second = Table(pd.DataFrame({"p_adjusted": [1e-9]}), fields=[fields.P_ADJUSTED])
    assert printed(stacked([first, second]))["p_adjusted"][1] == "<0.0001"
