"""Training rows by how they were learnt."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise.analysis.data_map import REGIONS, DataMap, build_data_map
from seedwise.data.pairs import core_columns
from seedwise.errors import SpecError, StoreError
from seedwise.labels import counts_as
from seedwise.results import fields, select
from seedwise.results.axes import condition_axes, fields_for_study
from seedwise.results.caveats import Caveat, Kind, caution
from seedwise.results.fields import NUMBER, SHARE, TEXT, Field
from seedwise.results.health import Fault, run_health
from seedwise.results.health_caveats import check_health
from seedwise.results.row_tables import row_table
from seedwise.results.select import Query
from seedwise.results.table import Notes, Table
from seedwise.results.view import Group, StudyView
from seedwise.store import training_text
from seedwise.store.catalog import Run
from seedwise.wording import count, listing

FIELDS = [
    fields.MODEL,
    fields.RECIPE,
    *fields.shown(fields.TRAIN, fields.TRAIN_ROWS),
    fields.ROW.hidden.meaning_here("The row's position among the rows trained on, from 0"),
    fields.ID,
    *fields.TEXTS,
    fields.LABEL,
    fields.SEEDS.hidden.meaning_here("The number of the map's runs that trained on the row"),
    Field(
        "confidence",
        "Confidence",
        NUMBER,
        "The mean probability of the row's label, over all epochs and seeds (Swayamdipta et al. "
        "2020)",
    ),
    Field("variability", "Variability", NUMBER, "The standard deviation of that probability"),
    Field("correctness", "Correctness", SHARE, "The share of right answers").hidden,
    Field(
        "suggested",
        "Suggested",
        TEXT,
        "The label with the highest mean probability. Null if no run learned the task",
    ),
    Field(
        "region",
        "Region",
        TEXT,
        "`suspect` (at most 25% of answers right), `easy` (at least 75%) or `ambiguous`. Null if "
        "no run learned the task",
    ).hidden,
]
SUSPECT = "A suspect row need not be mislabelled: many are only hard. Read them before you relabel."


def runs_with_dynamics(view: StudyView, group: Group) -> list[Run]:
    """Return the group's finished runs that kept their training rows' probabilities."""
    if group.condition.is_windowed_variant:
        return []
    records = ((run, view.record(run)) for run in group.runs)
    return [run for run, r in records if r and r.state == "done" and r.settings.get("dynamics")]


def sound_runs(view: StudyView, group: Group) -> list[Run]:
    """Return the runs with dynamics that learned the task. Only these can judge a label."""
    health = run_health(view, group)
    unsound = health.failed | health.collapsed | health.runs_with(Fault.EXPLODED)
    return [run for run in runs_with_dynamics(view, group) if run.id not in unsound]


def check_map_runs(view: StudyView, group: Group) -> list[Caveat]:
    """Warn of the faults of a group's runs, and of a map that no sound run supports."""
    caveats = list(check_health(view, group))
    if not sound_runs(view, group):
        text = (
            "no run learned the task, so this map says nothing about the labels. Its rows get "
            "no region and no suggested label."
        )
        caveats.append(Kind.OTHER_WARNING.about(group.name, text=text))
    return caveats


def datamap(query: Query, region: str | None = None, top: int | None = None) -> Table:
    """List training rows with their dynamics. `top` counts within each model and training set."""
    view = query.view
    if not (groups := [group for group in select.groups(query) if runs_with_dynamics(view, group)]):
        raise SpecError(
            "No finished run here kept its training rows' probabilities. Set dynamics = true in "
            "the table of a transformer, DAM or ESIM, and run the study again, which retrains that "
            "model."
        )
    return datamap_for_groups(view, groups, region, top)


def datamap_for_groups(
    view: StudyView, groups: list[Group], region: str | None = None, top: int | None = None
) -> Table:
    frames, has_suspects = [], False
    caveats: Notes = []
    for group in groups:
        sound = sound_runs(view, group)
        runs = sound or runs_with_dynamics(view, group)
        rows, classes, dynamics_map = _load_map(view, runs)
        order, regions = dynamics_map.order(region), pd.Series(dynamics_map.regions)
        is_judged = (dynamics_map.answers > 0) & bool(sound)
        if sound:
            tally = listing(f"{(regions == name).sum():,} {name}" for name in REGIONS)
            first = f" Showing {top:,}." if top is not None and top < len(order) else ""
            caveats += [f"{group.name}, over {count(len(runs), 'seed')}: {tally} rows.{first}"]
            has_suspects |= region in (None, "suspect")
        elif region:
            order = order[:0]
        caveats += check_map_runs(view, group)
        caveats += _cautions(view, group, runs, dynamics_map, rows["seeds"])
        likeliest = pd.Series(np.array(classes)[dynamics_map.likeliest])
        columns = {
            **condition_axes(view, group.condition),
            **{name: rows[name] for name in core_columns(rows)},
            "seeds": rows["seeds"],
            "confidence": dynamics_map.confidence,
            "variability": dynamics_map.variability,
            "correctness": dynamics_map.correctness,
            "suggested": likeliest.where(is_judged),
            "region": regions.where(is_judged, None),
        }
        frames.append(pd.DataFrame(columns).iloc[order[:top]])
    texts = {str(name) for frame in frames for name in frame.columns}
    declared = fields_for_study(view, fields.with_texts(FIELDS, texts))
    return row_table(frames, declared, [], [SUSPECT, *caveats] if has_suspects else caveats)


def _load_map(view: StudyView, runs: list[Run]) -> tuple[pd.DataFrame, list[str], DataMap]:
    """Return the training rows, the model's labels, and the map over the given runs."""
    records = list(filter(None, map(view.record, runs)))
    classes, fingerprints = records[0].labels, [r.identity["data"]["train"] for r in records]
    samples = {key: _training_rows(view, runs[0], key) for key in dict.fromkeys(fingerprints)}
    rows = pd.concat(samples.values())
    rows = rows[~rows.index.duplicated()]  # seeds with their own samples share only some rows

    def dynamics_on_all_rows(run: Run, fingerprint: str) -> NDArray[np.float32]:
        sample = samples[fingerprint]
        stored = view.folder.run(run.id).dynamics(classes, len(sample))
        values = np.full((len(stored), len(rows), len(classes)), np.nan, np.float32)
        values[:, rows.index.get_indexer(sample.index)] = stored
        return values

    codes, gold = rows["label"].factorize()
    is_right = np.array([[counts_as(answer, label) for answer in classes] for label in gold])
    dynamics_map = build_data_map(map(dynamics_on_all_rows, runs, fingerprints), is_right[codes])
    seeds = pd.concat(samples[key] for key in fingerprints).index.value_counts()[rows.index]
    rows = rows.assign(row=np.arange(len(rows)), seeds=seeds.to_numpy())
    return rows.reset_index(drop=True), classes, dynamics_map


def _training_rows(view: StudyView, run: Run, fingerprint: str) -> pd.DataFrame:
    """Read one sample's rows, indexed so that a row has the same index in every sample."""
    rows = training_text.rows(view.folder, fingerprint)
    if rows is None:
        raise StoreError(
            f"{view.folder.path} lacks the text of {run.condition.train}, which a data map needs. "
            "Run the study again, which retrains nothing. A pack without text cannot show a data "
            "map."
        )
    keys = pd.util.hash_pandas_object(rows.drop(columns="row"), index=False)
    return rows.set_axis(keys.astype(str) + "-" + keys.groupby(keys).cumcount().astype(str))


def _cautions(
    view: StudyView, group: Group, runs: list[Run], dynamics_map: DataMap, seeds: pd.Series
) -> list[Caveat]:
    texts = []
    health = run_health(view, group)
    if health.is_baseline:
        texts.append(
            "The model does not read the premise, so a row may be suspect only because its label "
            "depends on the premise."
        )
    if weak := health.below_majority & {run.id for run in sound_runs(view, group)}:
        texts.append(
            f"{count(len(weak), 'run')} did not beat the majority baseline, so the suspect rows "
            "may simply be those of the rarer classes."
        )
    if left_out := len(group.runs) - len(runs):
        texts.append(
            f"The map leaves out {count(left_out, 'run')} that diverged, did not learn or did not "
            "finish."
        )
    if unseen := int((dynamics_map.answers == 0).sum()):
        texts.append(f"Training ended before it reached {count(unseen, 'row')}.")
    if (dynamics_map.answers <= seeds).all():
        texts.append(
            "With one epoch, a row's confidence also depends on how early training reached the "
            "row. Train longer."
        )
    return [caution(text, group.name) for text in texts]
