"""Labelling new rows with a study's model, and with the temperature or threshold asked for."""

from collections.abc import Mapping
from typing import Any

from seedwise.analysis.operating_point import Rule, Tuning
from seedwise.api.sets import new_pairs
from seedwise.data.pairs import PairSet, kind_of
from seedwise.errors import SpecError
from seedwise.operations import evaluate, scoring_jobs, windowed_variant
from seedwise.operations.evaluate import Runs
from seedwise.operations.predict import probabilities
from seedwise.results import choosing
from seedwise.results.caveats import Caveat, warning
from seedwise.results.select import Query, one_condition
from seedwise.results.table import Table
from seedwise.results.view import Group, on_name
from seedwise.spec.recipe import recipe_of
from seedwise.spec.study import ComputeSpec
from seedwise.tables.predict import prediction_table
from seedwise.wording import listing


def predict(
    query: Query,
    pairs: Any,
    options: Mapping[str, Any] | None,
    seed: int | None,
    compute: ComputeSpec,
    long: str | None,
    tuning: Tuning,
    choose_on: str | None,
) -> Table:
    view = query.view
    runs: Runs = scoring_jobs.usable(view.folder, one_condition(query, seed))
    data = new_pairs(pairs, options, view.folder)
    evaluate.require_kind(runs, data)
    if long and long != recipe_of(runs[0][1].settings).long:
        if data.is_single:
            raise SpecError("--long is for pairs, and these are single texts. Leave it out.")
        runs = [windowed_variant.reading(run, long) for run in runs]
        if tuning != Tuning():
            name = runs[0][0].condition.model
            raise SpecError(
                f"The stored predictions of {name} were not made with --long {long}, so they "
                f"cannot choose for it. Run `seedwise evaluate --long {long}` on the rows that "
                f"choose, and then give --model {name}-{long}."
            )
    runs, said = _for_one_task(runs, data)
    rule = Rule()
    if tuning != Tuning():
        rule, chooser = choosing.to_ship(view, Group(tuple(e for e, _ in runs)), tuning, choose_on)
        mean = f" That is for the mean of {len(runs)} runs." if len(runs) > 1 else ""
        said.append(choosing.described(tuning, rule, on_name(chooser)) + mean)
    found = probabilities(view.folder, runs, data, compute)
    table = prediction_table(view, runs[0], data, found, tuning.goal, rule)
    table.caveats += said
    met = {i.single for i in view.catalog.sets if i.fingerprint in view.evaluated(runs[0][0])}
    if met == {not data.is_single}:  # a checkpoint does not say which it reads
        kinds = f"{kind_of(not data.is_single)}, and these are {kind_of(data.is_single)}"
        table.caveats.append(
            warning(f"{runs[0][0].condition.model} has been scored only on {kinds}.")
        )
    return table


def _for_one_task(runs: Runs, data: PairSet) -> tuple[Runs, list[Caveat | str]]:
    """A prompted model may have been asked with several lists of classes. The labels choose one."""
    entry, record = runs[0]
    forms = record.prompting.forms if record.prompting else []
    if len(forms) < 2 or not any(form.names_classes for form in forms):
        return runs, []
    narrowed = []
    for each, stored in runs:
        assert stored.prompting is not None
        form = (
            stored.prompting.form_for(data.labels) if data.labelled else stored.prompting.forms[0]
        )
        prompting = stored.prompting.model_copy(update={"forms": [form]})
        update = {"prompting": prompting, "labels": form.classes}
        narrowed.append((each, stored.model_copy(update=update)))
    if data.labelled and form.can_score(data.labels):
        return narrowed, []
    text = (
        f"{entry.condition.model} has prompts for several tasks, and was asked for the first: "
        f"{listing(form.classes, 'or', most=6)}. To choose another task, give some of the rows a "
        "label of that task."
    )
    return narrowed, [warning(text)]
