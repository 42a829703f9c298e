"""The kinds of caveat, which are facts that a reader of a result must know, and their wording."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, unique

from seedwise.metrics.group_accuracy import HOW_TO_GROUP
from seedwise.wording import listing


class Severity(IntEnum):
    WARNING = 0  # a number may be misleading. A warning is also logged
    CAUTION = 1  # a limit on what a number shows. The report opens with warnings and cautions
    REMARK = 2  # how to read a table, or why a value is undefined


WARNING, CAUTION, REMARK = Severity


@unique
class Kind(Enum):
    """The kinds of caveat, most severe first. Each has a severity, a sentence and any advice."""

    SEEN_IN_TRAINING = (
        WARNING,
        "Training on {train} included {pairs} of {on}, so scores may be too high.",
        "Remove those rows from the training data.",
    )
    OTHER_WARNING = WARNING, "{text}"  # a warning that only one command gives
    IN_PROGRESS = (
        WARNING,
        "This study is in progress, with {number} of {runs} to come.",
        "See `seedwise status`.",
    )
    WEAK_RIVAL = WARNING, "{verdict} {model} says little, because {reason}."
    WEAK_RIVALS = WARNING, "{verdict} {models} says little, because runs of each {faults}."
    PARTLY_WEAK_RIVAL = WARNING, "{verdict} {model} may be misleading, because {problem}."
    FAILED = (
        WARNING,
        "{number} of {runs} failed, and cannot be scored.",
        "`seedwise status` lists the errors.",
    )
    DIVERGED = WARNING, "{number} of {runs} diverged, and cannot be scored{which}."
    EXPLODED = WARNING, "{number} of {runs} had an exploding training loss{which}."
    COLLAPSED = (
        WARNING,
        "The results include {number} of {runs} that collapsed to predicting almost only one "
        "class{which}.",
    )
    BELOW_MAJORITY = (
        WARNING,
        "{number} of {runs} did not beat the majority baseline on held-out rows{by}{which}.",
    )
    UNDERTRAINED = WARNING, "{number} of {runs} did not learn enough{which}."
    SAMPLE_DIVIDES_GROUPS = (
        WARNING,
        "{on} is a sample with incomplete groups of rows, so {metric} may be too high.",
        "Evaluate the set again with its group column, so that whole groups are sampled.",
    )
    MISSING_CLASS = (
        WARNING,
        "The model has no output for {classes}, and so is wrong on the {rows} of {on} with that "
        "label.",
    )
    MAY_BE_RENAMED = (
        WARNING,
        "The model predicts {lost}, which is not a label of {on}. If {classes} is only a new name "
        "for the same class, the model's score is too low.",
        "Give the class one name with `label_map`, or name a checkpoint's outputs with --labels.",
    )
    NO_PROBABILITIES = (
        WARNING,
        "{number} of {runs} came without probabilities on {on}, and {metric} needs probabilities.",
        "Import the probabilities, or use another --metric.",
    )
    ONE_ANSWER = (
        WARNING,
        "{number} of {runs} gave the same answer to every row of {on}.",
        "Check the order of the labels, and that the model learned.",
    )
    ONE_REPLY = (
        WARNING,
        "{number} of {runs} gave the same answer to every row of {on}.",
        "`scores --by prompt` shows which prompts the model does not follow.",
    )
    ONE_CLASS = (
        WARNING,
        "{number} of {runs} gave the same answer to every row of {on}.",
        "`scores --by prompt` shows each template's score. Give the classes clearer "
        "`descriptions`.",
    )
    EARLIER_SCORING = (
        WARNING,
        "An earlier release of seedwise scored these runs, and may have misread the model's "
        "replies.",
        "Run the study again; an endpoint's stored replies are reused.",
    )
    UNANSWERED = (
        WARNING,
        "{number:,} of {replies:,} replies on {on} gave no readable answer, and count as "
        "wrong{causes}.",
        "Read the replies in each run's replies.jsonl.",
    )
    CUT_REPLIES = (
        WARNING,
        "{number:,} of {replies:,} replies on {on} reached `max_tokens` before an answer.",
        "Raise `max_tokens`.",
    )
    UNANSWERED_GAP = (
        WARNING,
        "{where}, the rows that {model} left unanswered could explain {part} of the gap of {gap} "
        "between {a} and {b}. If all those rows were right, the difference would be {difference}.",
    )
    LOW_ANSWER_MASS = (
        WARNING,
        "On {on}, {prompts} not answered in the requested form: on most rows, the allowed answers "
        "together had under {share:.0%} of the probability, so the model would write something "
        "else.",
        "Write `prompts` that the model follows, or raise `shots`.",
    )
    MIXED_MODELS = WARNING, "The endpoint answered as more than one model: {names}."
    UNKNOWN_TOKENS = (
        WARNING,
        "The vocabulary lacks {share:.0%} of the tokens in {on}.",
        "Check that the model is meant for this language and domain.",
    )
    UNTRAINED_CLASSES = (
        WARNING,
        "{number:,} of {rows:,} rows of {on} have a class with no training row: {classes}.",
        "Add training rows of each class, or raise `train_rows` if it is set.",
    )
    UNSAMPLED_CLASSES = (
        CAUTION,
        "On average, {share:.1%} of the rows of {on} have a class that the seed's training sample "
        "lacks.",
    )
    MIXED_HARDWARE = (
        WARNING,
        "The seeds ran on different hardware ({used}), which adds to their spread.",
        "`scores --by hardware` separates them.",
    )
    MIXED_PATHS = (
        WARNING,
        "The seeds used different code paths ({used}), which adds to their spread.",
        "`seedwise status --runs` shows each run's path.",
    )
    NO_WINNER = WARNING, "The search has no winner yet.", "See `seedwise trials`."
    UNSETTLED = WARNING, "{title} still needs more seeds.", "Run the study again."

    ONE_RUN = (
        CAUTION,
        "With only one run, a result describes that trained model, not its recipe.",
        "Add more seeds.",
    )
    ONE_PROMPTED_RUN = CAUTION, "With only one run, a result holds only for that run's {noun}."
    SIMILARITIES = (
        CAUTION,
        "Without a temperature, the probabilities are only a softmax of cosine similarities times "
        "{scale}, and may be far from calibrated.",
    )
    FEW_SEEDS = (
        CAUTION,
        "With only {number} seeds, intervals are wide, and a failure that affects only some seeds "
        "is easily missed.",
        "Add more seeds.",
    )
    FEW_LEVELS = (
        CAUTION,
        "With only {levels}, intervals are wide, and one that does badly is easily missed.",
    )
    ONE_LEVEL = CAUTION, "All runs share one {factor}, so a result holds only for that {factor}."
    UNSEEN_FAILURES = (
        CAUTION,
        "Up to {share:.0%} of new {runs} could fail in a way that these {number} do not show. The "
        "intervals do not allow for that.",
    )
    SET_LATE = (
        CAUTION,
        "{title} got its stopping rule after {seeds} had been scored. Its error rate holds only if "
        "those scores did not influence the rule.",
    )
    LATER_SEEDS = (
        CAUTION,
        "The settled verdict leaves out {seeds}, which its last interim analysis did not include.",
    )
    NONE_BEATS_MAJORITY = (
        CAUTION,
        "None of these models beats the majority baseline, which scores {score} here.",
    )
    FEW_TEMPLATES = (
        CAUTION,
        "The verdict holds on these templates, but may not hold on others: clustered by template, "
        "the interval is {low} to {high}.",
    )
    NO_GROUPS = (
        CAUTION,
        "{on} has no groups of rows, so its {metric} is undefined.",
        f"{HOW_TO_GROUP} Or use --metric accuracy.",
    )
    DIVIDED_GROUPS = (
        CAUTION,
        "The slices split some groups of {on}. In each slice, a group is right if its rows in that "
        "slice are right, so {metric} can be higher there than on whole groups.",
    )
    BLANKS = CAUTION, "On {on}, {cells} counted as the answer {label}, with probability 1."
    CHOSEN_ON = (
        CAUTION,
        "{on} was used for early stopping or a search, so scores there are optimistic.",
        "Report scores on another split.",
    )
    GIVEN_TO_FIT = (
        CAUTION,
        "`fit` was given the labels of {on}, so scores there may be optimistic.",
        "Report scores on another split.",
    )
    OVERLAP_UNKNOWN = (
        CAUTION,
        "This folder lacks the data to check {on} for overlap with the training rows of {train}.",
        "Run the study again; nothing is retrained.",
    )
    FOLDS_UNKNOWN = (
        CAUTION,
        "The score on {on} holds only if no row was predicted by a model that had trained on it, "
        "which seedwise cannot check.",
    )
    TRAINED_ON_PART = CAUTION, "Trained on {rows:,} of {whole:,} rows of {train}."
    ONE_SAMPLE = (
        CAUTION,
        "All seeds of a size share one training sample, so the intervals leave out the variation "
        "between samples.",
        "Run the study without `sample_seed`, so that each seed draws a separate sample.",
    )
    SCORED_ON_PART = CAUTION, "Scored on {rows:,} of {whole:,} rows of {on}."
    EARLIER_VERSION = CAUTION, "{version} is an earlier version of {on}, with different rows."
    SET_NOTE = CAUTION, "{note}"  # a sentence that the study folder holds
    OTHER_CAUTION = CAUTION, "{text}"

    PENDING = REMARK, "The result lacks {number} of {runs}, which the study has not finished yet."
    CROSS_VALIDATED = (
        REMARK,
        "On {on}, each row is predicted by a model that did not train on its fold. Each seed "
        "splits the rows into {folds} new folds.",
    )
    ONE_MODEL = (
        REMARK,
        "The seeds differ only in their folds. On other sets all seeds give the same model, with "
        "no spread.",
    )
    TRUNCATED = REMARK, "The length limit truncated {pairs} of {on}."
    WINDOWED = REMARK, "In {pairs} of {on}, the premise was read in windows."
    NESTED = (
        REMARK,
        "The runs are nested in {levels}, so the mean and the intervals count each level as one "
        "observation.",
    )
    CROSSED = (
        REMARK,
        "The runs combine {levels} with {seeds}. Intervals allow for both, but do not hold for a "
        "level that was picked for its score.",
    )
    PROMPTS = (
        REMARK,
        "The runs are {prompts}. Intervals do not hold for one that was picked for its score.",
    )
    PROMPTS_AND_DRAWS = (
        REMARK,
        "The runs combine {prompts} with {draws} of examples. Intervals do not hold for a prompt "
        "that was picked for its score.",
    )
    FROM_TEXT = (
        REMARK,
        "{number:,} of {replies:,} replies on {on} came without log-probabilities for their "
        "answer.",
    )
    UNLISTED = (
        REMARK,
        "In {number:,} of {replies:,} replies on {on}, some class was not among the likeliest "
        "tokens, so its probability is not known and is taken to be small or 0.",
    )
    BY_ROW = (
        REMARK,
        "Intervals on {on} do not generalise to other sentence templates.",
        "For intervals that do, use `--cluster template`.",
    )
    EARLIER_RECIPE = (
        REMARK,
        "These runs had earlier settings or training data. Their name is {name}.",
    )
    NO_TARGET = (
        REMARK,
        "No drop from the target: the study has no score of this model trained on this set.",
    )
    LEGEND = REMARK, "{legend}"  # what a table's numbers or marks are
    OTHER_REMARK = REMARK, "{text}"

    def __init__(self, severity: Severity, wording: str, advice: str = "") -> None:
        self.severity, self.wording, self.advice = severity, wording, advice

    def about(self, subject: str | None = None, **values: object) -> "Caveat":
        """Make a caveat of this kind. `values` fill the placeholders of its sentence."""
        return Caveat(self, subject, tuple(values.items()), self.severity)


_ORDER = {kind: place for place, kind in enumerate(Kind)}
# A kind's topic is its name, except where a reader would not understand that name.
_TOPICS = {
    Kind.LOW_ANSWER_MASS: "prompt not followed",
    Kind.MIXED_PATHS: "mixed code paths",
    Kind.SIMILARITIES: "uncalibrated",
    Kind.SET_LATE: "late stopping rule",
    Kind.BLANKS: "blank cells",
    Kind.CHOSEN_ON: "used for tuning",
    Kind.GIVEN_TO_FIT: "labels given to fit",
    Kind.ONE_SAMPLE: "one training sample",
}


@dataclass(frozen=True)
class Caveat:
    kind: Kind
    subject: str | None  # the model or set; None where the table's row already names it
    values: tuple[tuple[str, object], ...]
    severity: Severity
    detail: str = ""  # further text, which only the report shows
    evidence: str = ""  # a sentence with the numbers behind the caveat
    advice: str = ""  # for this very case, in place of the kind's advice

    @property
    def fact(self) -> object:
        """A key that is equal for caveats which differ only in their subject."""
        return self.kind, self.values, self.severity, self.detail, self.evidence, self.advice

    @property
    def sentence(self) -> object:
        """A key that is equal for caveats which can be merged into one sentence."""
        return self.fact, self.subject is None

    @property
    def topic(self) -> str | None:
        """The kind in a few words, or None for a kind whose text is free."""
        name = self.kind.name.lower().replace("_", " ")
        is_free = re.fullmatch(r"\{\w+\}", self.kind.wording)
        return None if is_free else _TOPICS.get(self.kind, name)

    @property
    def statement(self) -> str:
        """The sentence without its advice, as a paper would print it."""
        wording, values = self.kind.wording, dict(self.values)
        if self.subject is None:
            sentence = wording.format(**values)
        else:
            sentence = f"{self.subject}: " + (wording[0].lower() + wording[1:]).format(**values)
        return f"{sentence} {self.evidence}" if self.evidence else sentence

    @property
    def text(self) -> str:
        """The sentence with its advice."""
        return f"{self.statement} {self.advice or self.kind.advice}".rstrip()


def remark(text: str, subject: str | None = None) -> Caveat:
    return Kind.OTHER_REMARK.about(subject, text=text)


def legend(text: str) -> Caveat:
    """Make a remark that explains a table's numbers or marks."""
    return Kind.LEGEND.about(legend=text)


def caution(text: str, subject: str | None = None) -> Caveat:
    return Kind.OTHER_CAUTION.about(subject, text=text)


def warning(text: str) -> Caveat:
    return Kind.OTHER_WARNING.about(text=text)


def gravest_first(caveats: Iterable[Caveat | str]) -> list[Caveat]:
    """Sort caveats and drop repeats. A string becomes a remark."""
    typed = dict.fromkeys(remark(item) if isinstance(item, str) else item for item in caveats)
    return sorted(typed, key=lambda caveat: (caveat.severity, _ORDER[caveat.kind]))


def merged(caveats: Iterable[Caveat | str]) -> list[Caveat]:
    """Sort caveats, and join those that differ only in their subject."""
    by_sentence: dict[object, list[Caveat]] = {}
    for caveat in gravest_first(caveats):
        by_sentence.setdefault(caveat.sentence, []).append(caveat)
    combined = []
    for same in by_sentence.values():
        subjects = [caveat.subject for caveat in same if caveat.subject]
        several = f"For each of {listing(subjects)}" if len(subjects) > 1 else None
        combined.append(replace(same[0], subject=several or next(iter(subjects), None)))
    return combined
