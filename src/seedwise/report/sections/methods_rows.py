"""The methods text's paragraph on the data: the sets, the training samples and the folds."""

from collections.abc import Iterator, Sequence

from seedwise.data.pairs import unit_of
from seedwise.report.context import Context
from seedwise.report.references import Citations
from seedwise.report.sections.methods_conditions import model_name, whole_list
from seedwise.results.table import grouped
from seedwise.store.catalog import Condition
from seedwise.store.set_info import SetInfo, TrainingInfo
from seedwise.wording import count


def paragraph(study: Context, cite: Citations) -> str:
    conditions = [run.condition for run in study.runs if run.condition.origin == "trained"]
    scored = {row["on"]: study.sets[row["on"]] for row in study.scores}
    sentences = [
        *_describe_training_sets(study, conditions, cite),
        *_describe_validation(study, conditions),
        *_describe_samples(study),
        *_describe_folds(study),
        *_describe_evaluated_sets(scored, cite),
        *_describe_out_of_scope(study, bool(conditions)),
    ]
    if any(row["scoring"] == "two-way" for row in study.scores):
        sentences.append(
            "Where a model or a set has two labels, we took the model's top answer and then merged "
            "neutral and contradiction into non-entailment."
        )
    return " ".join(sentences)


def _rows_before_sampling(info: SetInfo | TrainingInfo) -> int:
    """Count a split's rows before the study's `train_rows` or `evaluate_rows` cut it."""
    return next((note.source_rows for note in info.notes if note.source_rows), info.rows)


def _describe_training_sets(
    study: Context, conditions: Sequence[Condition], cite: Citations
) -> Iterator[str]:
    """Say how many rows each training set offers. The models' paragraphs say how many they took."""
    used, sets = {condition.train for condition in conditions}, []
    for name, info in ((n, info) for n, info in study.catalog.training.items() if n in used):
        rows, official, unit = _rows_before_sampling(info), info.official_rows, unit_of(info.single)
        size = count(rows, unit)
        size += f" of the official {official:,}" if official and rows < official else ""
        size += f" in {len(info.balance):,} classes" if len(info.balance) > 3 else ""
        sets.append(f"{name}{cite.for_set(info.citation)}, with {size}")
    if sets:
        yield f"The training {'sets were' if len(sets) > 1 else 'set was'} {', and '.join(sets)}."


def _describe_samples(study: Context) -> Iterator[str]:
    """Say how the training samples were drawn, if any condition has fewer rows than its set."""

    def is_sampled(condition: Condition) -> bool:
        info = study.catalog.training.get(condition.train or "")
        size = condition.train_rows or (info.rows if info else 0)
        return condition.has_seed_samples or bool(info and size < _rows_before_sampling(info))

    trained = [group for group in study.groups if group.condition.origin == "trained"]
    if not (sampled := [group.condition for group in trained if is_sampled(group.condition)]):
        return
    has_seed_samples = any(condition.has_seed_samples for condition in sampled)
    draw = "each seed drew its own" if has_seed_samples else "all seeds shared one"
    yield f"Where we trained on a part of a set, {draw} random sample."
    by_model = grouped(trained, lambda group: (model_name(group), group.condition.train))
    if any(len(sizes) > 1 for sizes in by_model.values()):
        yield "Larger samples contain the smaller ones."
    if in_groups := [condition.train for condition in sampled if condition.has_group_samples]:
        yield f"Samples of {whole_list(in_groups)} were drawn in groups of related rows."


def _describe_size(on: str, info: SetInfo) -> str:
    """Give a split's labelled rows, and the size of what they are a part of."""
    whole = max(info.official_rows or 0, _rows_before_sampling(info))
    if whole > info.rows or info.labelled < (info.official_rows or 0):
        return f"{info.labelled:,} of the {count(whole, info.unit)} of {on}"
    return f"{count(info.labelled, info.unit)} of {on}"


def _describe_validation(study: Context, conditions: Sequence[Condition]) -> Iterator[str]:
    """Name the validation rows that chose something, and those that `holdout` set aside."""
    splits = {(c.validation, c.train, c.chosen): None for c in conditions if c.validation}
    infos = [(study.view.with_fingerprint(rows, train), used) for rows, train, used in splits]
    for on, info in {i.on: i for i, _ in infos if i and i.split == "holdout"}.items():
        rows = count(_rows_before_sampling(info), f"further {info.unit}")
        yield f"Before any training, we had moved {rows} from the training set to {on}."
    if chosen_on := [_describe_size(info.on, info) for info, used in infos if info and used]:
        yield f"The validation rows were {whole_list(chosen_on)}."


def _describe_folds(study: Context) -> Iterator[str]:
    with_folds = [group.condition for group in study.groups if group.condition.folds]
    for folds, same in grouped(with_folds, lambda condition: condition.folds).items():
        yield f"On {whole_list(c.train for c in same)} we used {folds}-fold cross-validation."
    if with_folds:
        yield (
            "Each seed split the rows into new folds, without stratifying. Repeated texts and any "
            "groups of related rows stayed in one fold."
        )


def _describe_evaluated_sets(scored: dict[str, SetInfo], cite: Citations) -> Iterator[str]:
    """List the scored sets. The paragraph on statistics describes their stress tests."""
    plain = {on: info for on, info in scored.items() if not info.stress} or scored
    sets = (_describe_size(on, info) + cite.for_set(info.citation) for on, info in plain.items())
    yield f"We evaluated on {whole_list(sets)}."


def _describe_out_of_scope(study: Context, has_training: bool) -> Iterator[str]:
    plain = {on: i for on, i in study.sets.items() if i.out_of_scope and not i.stress}
    for label, names in grouped(plain, lambda on: plain[on].out_of_scope).items():
        counts = [f"{n:,} in {on}" for on in names if (n := plain[on].out_of_scope_rows)]
        where = f" ({whole_list(counts)})" if counts else ""
        training = "were not trained on, and " if has_training else ""
        yield (
            f"Rows with the label “{label}” are out of scope: no model should answer them. They "
            f"{training}are left out of the scores{where}."
        )
