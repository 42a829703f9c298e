"""The page of the tables' fields, from their declarations."""

from collections import Counter
from difflib import SequenceMatcher
from itertools import groupby

from support.reference.commands import every_command
from support.reference.markdown import GENERATED, SHORT_MEANING, code, document, link, table

from seedwise.results.fields import NOTE, POSITIVE, a_and_b, names_of, sd_of
from seedwise.results.run_states import RUN_STATE_FIELDS
from seedwise.tables import (
    agreement,
    artefacts,
    best_of,
    calibration,
    changes,
    classes,
    compare,
    confusion,
    correlations,
    cost,
    curves,
    datamap,
    difficulty,
    ensemble,
    examples,
    exported,
    hans,
    paper_table,
    predict,
    predictions,
    published,
    rank,
    scores,
    stress,
    stress_examples,
    threshold,
    transfer,
    trials,
    variance,
)

COMMAND_FIELDS = {
    "agreement": agreement.FIELDS,
    "agreement --per-pair": agreement.PER_PAIR_FIELDS,
    "best-of": best_of.FIELDS,
    "calibration": calibration.FIELDS,
    "calibration --per-seed": calibration.PER_SEED_FIELDS,
    "changes": changes.FIELDS,
    "changes --per-class": changes.PER_CLASS_FIELDS,
    "classes": classes.FIELDS,
    "compare": compare.FIELDS,
    "confusion": confusion.FIELDS,
    "correlations": correlations.FIELDS,
    "cost": cost.FIELDS,
    "curves": curves.FIELDS,
    "data artefacts": artefacts.FIELDS,
    "datamap": datamap.FIELDS,
    "difficulty": difficulty.FIELDS,
    "ensemble": ensemble.FIELDS,
    "examples": examples.FIELDS,
    "export": exported.FIELDS,
    "hans": hans.FIELDS,
    "hans --level subcases": hans.SUBCASE_FIELDS,
    "predict": predict.FIELDS,
    "predictions": predictions.FIELDS,
    "published": published.FIELDS,
    "rank": rank.FIELDS,
    "scores": scores.FIELDS,
    "scores --per-seed": scores.PER_SEED_FIELDS,
    "status": RUN_STATE_FIELDS,
    "stress": stress.FIELDS,
    "stress --examples": stress_examples.FIELDS,
    "table": paper_table.FIELDS,
    "threshold": threshold.FIELDS,
    "threshold --per-seed": threshold.PER_SEED_FIELDS,
    "transfer": transfer.FIELDS,
    "transfer --extremes": transfer.EXTREMES_FIELDS,
    "trials": trials.FIELDS,
    "trials --expected-best": trials.EXPECTED_BEST_FIELDS,
    "variance": variance.FIELDS,
}
_MIN_COMMANDS = 4  # that must have a field for it to be in the table of shared fields
_HEADINGS = ["Field", "Meaning"]
_INTRODUCTION = """\
Each command lists its fields in the order of JSON, CSV and Python. The other formats show only
the main fields. [Statistics](../statistics.md) has the definitions."""
_UNLISTED = [
    ("`positive`", f"{POSITIVE.meaning}. It follows `metric`"),
    ("`note`", f"{NOTE.meaning}. It comes last"),
    ("A column of `--by`", "It follows `on`, but comes last in `examples` and `predictions`"),
]
_SUFFIXES = [
    ("`X_a` `X_b`", "The field X, for each side of a pair"),
    ("`X_sd`", "The standard deviation of X over runs"),
    ("`X_ci_low` `X_ci_high`", "The 95% confidence interval of X"),
]


def _meaning(field):
    return field.meaning + (f". Only in {field.axis.value}" if field.axis else "")


def _tables_by_command():
    """Each command's tables, by the flags that select them. The main table has no flags."""
    by_command = {}
    for command in every_command():
        for name, fields in COMMAND_FIELDS.items():
            if name.partition(" --")[0] == command:
                by_command.setdefault(command, {})[name.removeprefix(command).strip()] = fields
    return by_command


def _shared_fields(by_command):
    """The fields that many commands have with one meaning. Each name is there only once."""
    uses, fields = Counter(), {}
    for tables in by_command.values():
        own = {(field.name, _meaning(field)): field for t in tables.values() for field in t}
        uses.update(own.keys())
        fields |= own
    commonest = {}
    for (name, meaning), _ in uses.most_common():
        commonest.setdefault(name, (name, meaning))
    return [
        field
        for key, field in fields.items()
        if uses[key] >= _MIN_COMMANDS and commonest[field.name] == key
    ]


def _is_explained_by_suffix(field, siblings, shared):
    """Whether the rules in `_SUFFIXES` say all that the field's meaning says."""
    derived = [(f.name, f.meaning) for f in (*a_and_b(*shared), *map(sd_of, siblings))]
    derived += [
        (f"{f.name}_ci_{end}", f"The 95% interval of {subject}")
        for f in siblings
        for end in ("low", "high")
        for subject in (f"`{f.name}`", "that drop")
    ]
    return (field.name, field.meaning) in derived


def _rows(fields):
    return [(code(f.name for f in alike), meaning) for meaning, alike in groupby(fields, _meaning)]


def _variant(flags, main, fields):
    """List the fields that a flag gives, or say how they differ from the main table's."""
    old, new, changes = names_of(main), names_of(fields), []
    for kind, i, j, k, m in SequenceMatcher(a=old, b=new).get_opcodes():
        if kind == "replace":
            changes.append(f"{code(new[k:m])} instead of {code(old[i:j])}")
        elif kind == "insert":
            changes.append(f"{code(new[k:m])} " + (f"after `{old[i - 1]}`" if i else "first"))
        elif kind == "delete":
            changes.append(f"no {code(old[i:j])}")
    shortest = min(code(new), f"the same, but {'; '.join(changes)}.", key=lambda s: len(s.split()))
    return f"With `{flags}`: {shortest}"


def _section(command, tables, shared, described_in):
    """Describe a command's fields. `described_in` has the command that first described each."""
    blocks = [f"## {command}"]
    explained = {field.name: _meaning(field) for field in shared}  # so far, for this section
    for flags, fields in tables.items():
        own, repeated = [], {}
        for field in fields:
            meaning = _meaning(field)
            if explained.get(field.name) == meaning:
                continue
            if field.name not in explained and _is_explained_by_suffix(field, fields, shared):
                continue
            explained[field.name] = meaning
            first = described_in.setdefault((field.name, meaning), command)
            if first == command or len(meaning.split()) <= SHORT_MEANING:
                own.append(field)
            else:
                repeated.setdefault(first, []).append(field.name)
        rows = _rows(own) + [(code(names), f"As in {link(c)}") for c, names in repeated.items()]
        names = _variant(flags, tables[""], fields) if flags else code(names_of(fields))
        blocks += [names, table(_HEADINGS, rows)]
    return blocks


def page():
    by_command, described_in = _tables_by_command(), {}
    shared = _shared_fields(by_command)
    return document(
        "# Fields of the tables",
        GENERATED,
        _INTRODUCTION,
        "## Shared fields",
        "These meanings hold unless a command gives another.",
        table(_HEADINGS, [*_rows(shared), *_SUFFIXES]),
        "Most tables can also have these fields, which the lists below leave out:",
        table(_HEADINGS, _UNLISTED),
        *(b for name in by_command for b in _section(name, by_command[name], shared, described_in)),
    )
