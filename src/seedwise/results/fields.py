"""The type that describes a table's field, and the fields that several commands share.

A field that only one command has is declared in that command's file. The reference page on
fields is generated from these declarations.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self


class FieldKind(Enum):
    """What a field's values are. The kind decides how a value is printed."""

    TEXT = auto()
    FLAG = auto()  # true or false
    COUNT = auto()  # a whole number
    SCORE = auto()  # on the scale of the query's metric
    DIFFERENCE = auto()  # of two scores. The report prints its sign
    SHARE = auto()  # from 0 to 1, whatever the metric. The report prints it in percent
    NUMBER = auto()  # any other result, such as a correlation
    AMOUNT = auto()  # a time, a size or a price, which is printed to three significant digits
    P_VALUE = auto()
    SETTING = auto()  # a value that the user chose. It is never rounded
    SET_COLUMN = auto()  # a column of the user's set, as from `--by`. It is never rounded
    FORMATTED = auto()  # a number that is text already, such as "86.5 ± 0.4"

    @property
    def is_float(self) -> bool:
        return self in (SCORE, DIFFERENCE, SHARE, NUMBER, AMOUNT, P_VALUE)


TEXT, FLAG, COUNT = FieldKind.TEXT, FieldKind.FLAG, FieldKind.COUNT
SCORE, DIFFERENCE, SHARE = FieldKind.SCORE, FieldKind.DIFFERENCE, FieldKind.SHARE
NUMBER, P_VALUE, SETTING = FieldKind.NUMBER, FieldKind.P_VALUE, FieldKind.SETTING
AMOUNT, SET_COLUMN, FORMATTED = FieldKind.AMOUNT, FieldKind.SET_COLUMN, FieldKind.FORMATTED


class Visibility(Enum):
    """When a terminal, Markdown and LaTeX show a field. JSON, CSV and frames have every field."""

    ALWAYS = auto()
    IF_ANY = auto()  # if some record has a value other than null, zero or false
    NEVER = auto()


class Axis(Enum):
    """A way in which runs can differ. Only a study that has the axis gets the axis's fields."""

    SIZE = "a study with several training sizes"
    FACTOR = "a study with prompted or zero-shot runs, or with an imported factor"
    PROMPT = "a study with prompted or zero-shot runs"


@dataclass(frozen=True)
class Field:
    name: str  # in JSON, CSV, frames and a terminal
    heading: str  # in the report
    kind: FieldKind
    meaning: str = ""  # for the reference page on fields
    visibility: Visibility = Visibility.ALWAYS
    axis: Axis | None = None
    is_spare: bool = False  # a narrow terminal leaves the field out
    is_key: bool = False  # a narrow terminal keeps the field as a column, in every part
    is_answer: bool = False  # a terminal keeps the field as a column, even if all rows agree
    low_end: str | None = None  # for the upper end of a range: the name of the lower end
    interval_of: str | None = None  # for a named interval's upper end: what the interval is of

    @property
    def hidden(self) -> Self:
        return self.shown_if(False)

    @property
    def if_any(self) -> Self:
        """The same field, shown only if some record has a value in it."""
        return replace(self, visibility=Visibility.IF_ANY)

    @property
    def spare(self) -> Self:
        """The same field, which a narrow terminal may leave out."""
        return replace(self, is_spare=True)

    def shown_if(self, is_shown: bool) -> Self:
        return replace(self, visibility=Visibility.ALWAYS if is_shown else Visibility.NEVER)

    def named(self, name: str) -> Self:
        return replace(self, name=name)

    def meaning_here(self, meaning: str) -> Self:
        """Return a shared field with the meaning that it has in one table."""
        return replace(self, meaning=meaning)


def shown(*fields: Field) -> list[Field]:
    return [field.shown_if(True) for field in fields]


def hidden(*fields: Field) -> list[Field]:
    return [field.hidden for field in fields]


def names_of(fields: Iterable[Field]) -> list[str]:
    return [field.name for field in fields]


def with_texts(fields: Iterable[Field], texts: Collection[str]) -> list[Field]:
    """Leave out the fields of `TEXTS` that are not named in `texts`."""
    return [field for field in fields if field not in TEXTS or field.name in texts]


def set_column(name: str) -> Field:
    """Return the field for one of a set's own columns, as from `--by`."""
    return Field(name, name, SET_COLUMN)


def interval(
    meaning: str, kind: FieldKind = SCORE, of: str | None = None, heading: str = "95% interval"
) -> tuple[Field, Field]:
    """Return the fields `ci_low` and `ci_high`, or `<of>_ci_low` and `<of>_ci_high`."""
    prefix = f"{of}_" if of else ""
    low = Field(f"{prefix}ci_low", heading, kind, meaning, is_answer=of is None)
    return low, replace(low, name=f"{prefix}ci_high", low_end=low.name, interval_of=of)


def sd_of(field: Field) -> Field:
    meaning = f"The standard deviation of `{field.name}` over runs"
    return Field(f"{field.name}_sd", "SD", field.kind, meaning).hidden


def a_and_b(*fields: Field) -> list[Field]:
    """Return the fields for side A of a pair, as `<name>_a`, and then for side B."""
    return [
        replace(field, name=f"{field.name}_{side}", meaning=f"{field.meaning}, for {side.upper()}")
        for side in "ab"
        for field in fields
    ]


# Which runs a record is about.
MODEL = Field("model", "Model", TEXT, "The model's name")
RECIPE = Field("recipe", "Recipe", TEXT, "A hash of the model's settings").hidden
TRAIN = Field("train", "Trained on", TEXT, "The training set").if_any
TRAIN_ROWS = Field(
    "train_rows", "Training rows", COUNT, "The size of the training sample", axis=Axis.SIZE
).if_any
CONDITION = (MODEL, RECIPE, TRAIN, TRAIN_ROWS)

ON = Field("on", "Set", TEXT, "The evaluated set")
SCORING = Field(
    "scoring", "Scoring", TEXT, "`exact`, or `two-way` where neutral and contradiction are merged"
).hidden
RESULT = (*CONDITION, ON, SCORING)

RUN = Field("run", "Run", TEXT, "The run's id").hidden
SEED = Field("seed", "Seed", COUNT, "The run's seed")
FACTOR = Field(
    "factor", "Factor", TEXT, "What the runs vary besides the seed", axis=Axis.FACTOR
).if_any
LEVEL = Field("level", "Level", TEXT, "The run's value of that factor", axis=Axis.FACTOR).if_any
PROMPT = Field(
    "prompt",
    "Prompt",
    COUNT,
    "The run's prompt or template number, from 0",
    axis=Axis.PROMPT,
).if_any
FACTORS = (FACTOR, LEVEL, PROMPT)
ONE_RUN = (RUN, SEED, *FACTORS)
HARDWARE = Field("hardware", "Hardware", TEXT, "The GPU or processor of the run").hidden

# What was measured, and on how much.
METRIC = Field("metric", "Metric", TEXT, "The metric's name").hidden
POSITIVE = Field(
    "positive", "Class", TEXT, "With `--positive`: the class that the metric is computed for"
)
SEEDS = Field("seeds", "Runs", COUNT, "The number of runs that have predictions")
EXAMPLES = Field("examples", "Examples", COUNT, "The number of labelled rows").hidden
CLUSTER = Field("cluster", "Cluster", TEXT, "The column that intervals are clustered on").hidden

# A score over runs.
MEAN = Field("mean", "Mean", SCORE, "The metric's mean over runs", is_answer=True)
SD = Field("sd", "SD", SCORE, "The metric's standard deviation over runs")
MIN = Field("min", "Min", SCORE, "The lowest score of a run")
MAX = Field("max", "Max", SCORE, "The highest score of a run")
MEAN_INTERVAL = interval("The 95% interval of `mean`, over seeds and examples")
ACCURACY = Field("accuracy", "Accuracy", SHARE, "The share of right answers")
MACRO_F1 = Field("macro_f1", "Macro-F1", SHARE, "The mean F1 over classes")
ECE_FLOOR = Field(
    "ece_floor", "Floor", SHARE, "The ECE of a perfectly calibrated run on this many rows"
)
PUBLISHED = Field(
    "published", "Published", SHARE, "A published accuracy for the same model and sets"
)
USED_FOR_CHOOSING = Field(
    "used_for_choosing",
    "Used for choosing",
    FLAG,
    "Whether early stopping or a search used this set, so that the score is optimistic",
).hidden
MISSING_RUNS = (
    Field("diverged", "Diverged", COUNT, "Runs that diverged, and have no predictions").if_any,
    Field("failed", "Failed", COUNT, "Runs that failed, and have no predictions").if_any,
    Field("pending", "Pending", COUNT, "Runs that have not finished predicting").hidden,
)

# How far runs agree. docs/statistics.md has the definitions.
RAW_AGREEMENT = Field(
    "raw_agreement", "Same answer (%)", SHARE, "The share of examples with the same prediction"
)
ERROR_OVERLAP = Field(
    "error_overlap",
    "Error overlap (%)",
    SHARE,
    "Errors that two runs share, divided by the errors of either",
)
ERROR_CONSISTENCY = Field(
    "error_consistency", "Error consistency", NUMBER, "Cohen's kappa on right or wrong"
)
AGREEMENT = (
    RAW_AGREEMENT,
    Field("kappa_labels", "Kappa, answers", NUMBER, "Fleiss' kappa on the predicted labels"),
    Field("kappa_correct", "Kappa, right or wrong", NUMBER, "Fleiss' kappa on right or wrong"),
    ERROR_OVERLAP,
    ERROR_CONSISTENCY,
)

# A comparison.
A_MINUS_B = Field("difference", "A − B", DIFFERENCE, "A minus B", is_answer=True)
DIFFERENCE_INTERVAL = interval("The unadjusted 95% interval of `difference`", DIFFERENCE)
P_UNADJUSTED = Field("p_value", "p", P_VALUE, "The unadjusted p-value").hidden
P_ADJUSTED = Field(
    "p_adjusted", "Adjusted p", P_VALUE, "The p-value, Holm-adjusted over all records"
)
VERDICT = Field(
    "verdict",
    "A is",
    TEXT,
    "Whether A is `better` or `worse` by `p_adjusted`, or else `inconclusive`. `[settle]` can also "
    "give `equivalent`",
    is_answer=True,
)
MAY_BE_BEST = Field(
    "may_be_best", "May be the best", FLAG, "Whether no model is significantly better"
)
SUMMARY = Field("summary", "Summary", TEXT, "The verdict as a sentence").hidden

# One row of a set.
ROW = Field("row", "Row", COUNT, "The row's position in the set, from 0")
ID = Field("id", "Id", TEXT, "The row's id, or else its position in its file, from 0")
PAIR_TEXTS = (
    Field("premise", "Premise", TEXT, "A pair's first text"),
    Field("hypothesis", "Hypothesis", TEXT, "A pair's second text"),
)
SINGLE_TEXT = Field("text", "Text", TEXT, "The text, in a set of single texts")
TEXTS = (*PAIR_TEXTS, SINGLE_TEXT)
LABEL = Field("label", "Label", TEXT, "The gold label")
PREDICTION = Field("prediction", "Prediction", TEXT, "The predicted class")

# A temperature or a threshold.
TEMPERATURE = Field(
    "temperature",
    "Temperature",
    NUMBER,
    "The divisor of the logits that minimises log loss (Guo et al. 2017). Above 1, the run is "
    "overconfident",
)
CHOSEN_ON = Field("chosen_on", "Chosen on", TEXT, "The rows on which the value was chosen").hidden

TRIAL = Field("trial", "Trial", COUNT, "The number of the search trial, from 0")
NOTE = Field(
    "note",
    "Note",
    TEXT,
    "Warnings about the record, and why any value is undefined",
    is_answer=True,
).hidden
