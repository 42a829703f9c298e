"""`evaluate`: scores the study's runs, or published checkpoints, on one more set."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from seedwise.data.pairs import PairSet
from seedwise.data.stress import stressed
from seedwise.errors import SpecError
from seedwise.operations import checkpoint_seeds, scoring, windowed_variant
from seedwise.operations.stored_runs import RecordedRun
from seedwise.results import scoring_checks
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import StudyView
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder
from seedwise.tables.scores import scores

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluateOptions:
    compute: ComputeSpec
    show_progress: bool
    stress: Sequence[str] = ()  # edits under which the set is scored too
    long: str | None = None  # scores the runs' variants that read long premises in this way


def evaluate(
    folder: Folder, runs: Sequence[RecordedRun], pairs: PairSet, options: EvaluateOptions
) -> tuple[Table, list[str]]:
    """Score the runs on a set. Return the table of scores, and a sentence for each failed run."""
    sets = [pairs, *(stressed(pairs, edit) for edit in options.stress)]
    able = scoring.able_to_answer(runs, pairs)
    if options.long and pairs.is_cross_validated:
        raise SpecError(
            f"{pairs.on} can be scored only by cross-validation, during `seedwise run`. Put long = "
            f'"{options.long}" into the model\'s table, and run the study again.'
        )
    able = scoring.without_leaks(folder, able, sets)
    if options.long:
        able = windowed_variant.enter_variants(folder, able, options.long)
        scoring.require_same_kind(able, pairs)

    def enter_runs_and_sets() -> None:
        with folder.editing() as catalog:
            checkpoint_seeds.enter_checkpoints(folder, catalog, able)
            for scored in sets:
                folder.add_set(catalog, scored)

    problems = scoring.score_runs(
        folder, able, sets, options.compute, options.show_progress, enter_runs_and_sets
    )
    done = [run for run, _ in able if pairs.fingerprint in folder.run(run.id).evaluated()]
    if done and not pairs.labelled:
        lack = "only out-of-scope rows, and so no scores" if pairs.judged else "no labels to score"
        logger.info(f"{pairs.on} has {lack}. `seedwise predictions` shows the answers.")
    if not done or not pairs.labelled:
        return Table(), problems
    view = StudyView(folder)
    models = list(dict.fromkeys(view.group_of([run]).name for run in done))
    table = scores(Query(view, [scored.on for scored in sets], models, metric=view.metric))
    if options.stress or pairs.stress:
        table.caveats.append(
            "`seedwise stress` shows how much each stress test lowers the score, with a paired "
            "confidence interval."
        )
    table.caveats += scoring_checks.check_label_orders(Query(view, [pairs.on], models))
    return table, problems
