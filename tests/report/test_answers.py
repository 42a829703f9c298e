"""The findings that compare models have the values of their commands, on both trained studies."""

import re
from types import SimpleNamespace

import pytest
from scipy import stats
from support.report import built, next_step, said
from support.report_studies import unstressed_sets
from support.studies import only

from seedwise.results.caveats import Kind

pytestmark = pytest.mark.long


@pytest.fixture(params=["awkward", "banking"])
def case(request):
    """A study, its report, and its best model by the mean over sets of `scores`."""
    study = request.getfixturevalue(request.param)
    sets = unstressed_sets(study)
    means = (
        study.scores(on=sets).groupby(["model", "train", "train_rows"], dropna=False)["mean"].mean()
    )
    model, train, rows = means.idxmax()
    return SimpleNamespace(
        study=study,
        sets=sets,
        report=request.getfixturevalue(f"{request.param}_report"),
        key=f"{model}@{train}@{rows}",
        name=f"{model} ({rows} rows)" + (f"@{train}" if request.param == "awkward" else ""),
    )


def table(report, name):
    return next(each for each in report.tables if each.name == name)


def test_the_results_are_those_of_the_best_model(case):
    text = said(case.report, "results")
    assert text.startswith(f"{case.name} ranks first")
    for row in case.study.scores(model=case.key, on=case.sets).itertuples():
        assert (
            f"{case.name} has {row.mean:.1%} accuracy on {row.on} "
            f"(95% interval {100 * row.ci_low:.1f} to {100 * row.ci_high:.1f})."
        ) in text


def test_each_stated_comparison_is_of_the_two_best_with_the_numbers_of_compare(case):
    scores, ranks = case.study.scores(), case.study.rank()
    sentences = re.findall(r"On (\w+):(\w+)(.*?\)\.)(?: |$)", said(case.report, "comparisons"))
    assert len(sentences) == 2
    for train, split, text in sentences:
        on_set = scores[(scores["on"] == f"{train}:{split}") & (scores["train"] == train)]
        first, second = on_set.nlargest(2, "mean").itertuples()
        a, b = (f"{row.model}@{train}@{row.train_rows}" for row in (first, second))
        row = only(case.study.compare(a, b, on=first.on))
        numbers = [float(n.replace("−", "-")) for n in re.findall(r"[−+]?\d+\.\d+", text)]
        expected = [row.value_a, row.value_b, row.difference, row.ci_low, row.ci_high]
        assert numbers == pytest.approx([100 * value for value in expected], abs=0.0501)
        assert text.index(f"({first.train_rows} rows)") < text.index(
            f"{second.model} ({second.train_rows} rows)"
        )
        rival = ranks.merge(on_set.loc[[second.Index], ["model", "train", "train_rows", "on"]])
        assert ("is better than" in text) == (not only(rival).may_be_best)


def test_the_ranks_are_those_of_rank(case):
    fields = ["train", "on", "mean", "rank_low", "rank_high", "may_be_best"]
    assert table(case.report, "ranks").table.frame[fields].equals(case.study.rank()[fields])


def test_the_summary_marks_as_worse_only_what_the_comparisons_call_so(awkward_report):
    summary, pairs = (table(awkward_report, n).table.frame for n in ("summary", "comparisons"))
    pairs = pairs.query("a == 'linear (400 rows)' and train_a == 'pairs' and on == 'pairs:test'")
    marked = summary[summary["pairs:test verdict"] == "worse"]["model"]
    assert set(marked) == set(pairs[pairs["verdict"] == "better"]["b"]) != set(pairs["b"])


def test_the_spread_over_seeds_is_that_of_the_runs(case):
    runs = case.study.scores(model=case.key, on=case.sets, per_seed=True).groupby("on")["accuracy"]
    on = runs.std().idxmax()
    assert (
        f"The 3 runs of {case.name} differ most on {on}, where they range from "
        f"{runs.min()[on]:.1%} to {runs.max()[on]:.1%}."
    ) in said(case.report, "seeds")
    seeds, margin = re.search(
        r"(\d+) seeds .* within ([\d.]+)", next_step(case.report, "seeds")
    ).groups()
    half_widths = [
        stats.t.ppf(0.975, n - 1) * runs.std()[on] / n**0.5 for n in (int(seeds), int(seeds) - 1)
    ]
    assert half_widths[0] <= float(margin) / 100 < half_widths[1]


def test_the_agreement_is_that_of_the_command(case):
    row = case.study.agreement(model=case.key, on=case.sets).sort_values("raw_agreement").iloc[0]
    text = said(case.report, "agreement")
    assert f"On {row.on}, two runs of {case.name} give different answers on " in text
    assert re.findall(r"[\d.]+%", text) == [
        f"{1 - row.raw_agreement:.1%}",
        f"{row.error_overlap:.1%}",
    ]
    assert "seedwise ensemble" in next_step(case.report, "agreement")
    assert case.study.ensemble(model=case.key)["ensemble"].notna().all()


def test_the_weakest_slice_has_the_score_of_the_command_and_no_label_is_lower(case):
    pattern = r"least accurate on (\w+) “(.*)” of (\S+): (\S+) of (\d+) rows, against (\S+) on"
    column, value, on, score, rows, whole = re.search(pattern, said(case.report, "slices")).groups()
    sliced = case.study.scores(model=case.key, on=on, by=column)
    row = only(sliced[sliced[column] == value])
    assert (score, int(rows)) == (f"{row['mean']:.1%}", row.examples)
    assert whole == f"{only(case.study.scores(model=case.key, on=on))['mean']:.1%}"
    assert row["mean"] <= case.study.scores(model=case.key, on=case.sets, by="label")["mean"].min()


def test_the_transfer_finding_is_the_best_models_largest_drop(awkward, awkward_report):
    drops = awkward.transfer(model="linear@pairs@400")
    row = drops.loc[drops["drop_vs_source"].idxmax()]
    assert row.drop_vs_source < awkward.transfer()["drop_vs_source"].max()
    assert said(awkward_report, "transfer").startswith(
        f"linear (400 rows), trained on pairs, goes from {row.source:.1%} on its held-out data to "
        f"{row['mean']:.1%} on {row.on}"
    )
    assert row.drop_vs_source_ci_low > 0 and row.on in next_step(awkward_report, "transfer")


def test_the_named_baseline_is_a_subject_too(awkward):
    report = built(awkward.path, baseline="good@other", examples=False)
    for section in ("results", "seeds", "agreement", "slices"):
        text = said(report, section)
        assert text.index("linear (400 rows)@pairs") < text.index("good@other"), section
    assert "good, trained on other, goes from" in said(report, "transfer")
    verdicts, _, failed = said(report, "comparisons").partition("failed to learn")
    assert not re.search("hot|stuck|commonest", verdicts) and "hot@other" in failed


def test_the_majority_baseline_is_never_called_collapsed(awkward, awkward_report):
    scores = awkward.scores(model="commonest")
    assert set(scores["collapsed"]) == {0} and scores["note"].isna().all()
    assert "†" not in awkward.table(model="commonest").to_csv()
    assert not [note for note in awkward_report.notes if note.kind is Kind.COLLAPSED]
    rows = next(f for f in awkward_report.figures if f.name == "seeds")._panels[0].rows
    assert "commonest@pairs" in rows and "commonest@pairs (collapsed)" not in rows


def test_collapsed_runs_have_their_own_row_among_the_seeds(awkward, awkward_report):
    runs = awkward.scores(per_seed=True, on="pairs", model="stuck")
    figure = next(f for f in awkward_report.figures if f.name == "seeds")
    spec, rows = str(figure.spec), set(figure._panels[0].rows)
    assert set(runs["collapsed"]) == {True, False}
    for run in runs.itertuples():
        mark = " (collapsed)" if run.collapsed else ""
        assert f"'seed {run.seed}: {100 * run.accuracy:.2f}{mark}'" in spec
    assert {"stuck@pairs (collapsed)", "stuck@pairs", "hot@pairs (collapsed)"} <= rows
    assert "hot@pairs" not in rows


def test_a_cell_starts_with_its_gravest_note(awkward_report):
    marks, compared = awkward_report.marks, table(awkward_report, "comparisons")
    cells = compared.laid_out(marks)["notes"]
    assert max(len(cell.marks) for cell in cells) > 3
    for row, cell in zip(compared.records, cells, strict=True):
        if "hot" in (row["a"], row["b"]) and row["verdict"] == "inconclusive":
            assert marks[next(n for n in row["note"] if n.kind is Kind.EXPLODED)] == cell.marks[0]
            assert cell.topic == "exploded"
        elif row["b"] == "hot":
            assert cell.topic == "weak rival"


def test_one_warning_covers_the_wins_over_all_failed_models(awkward_report):
    section = next(each for each in awkward_report.sections if each.name == "comparisons")
    (text,) = (warning.text for warning in section.warnings if "says little" in warning.text)
    assert all(name in text for name in ("stuck@pairs", "hot@pairs", "hot@other"))


def test_of_77_labels_the_rarest_gets_no_figure_of_its_own(awkward_report, banking_report):
    names = ({figure.name for figure in r.figures} for r in (awkward_report, banking_report))
    assert ["precision-recall" in each for each in names] == [True, False]


def test_the_record_sums_up_the_counts_of_77_labels(banking_report):
    labels = table(banking_report, "data").table.frame["labels"]
    assert set(labels) == {f"77 classes, with {rows} rows each" for rows in (4, 8)}


def test_the_overview_keeps_the_best_and_names_the_others(awkward_report):
    spec, caption = str(awkward_report.overview.spec), awkward_report.overview.caption
    assert spec.index("linear (400 rows)@pairs") < spec.index("good@pairs") and "hot" not in spec
    assert all(name in caption for name in ("hot@pairs", "hot@other", "stuck@pairs"))


def test_of_77_labels_the_hardest_are_drawn(banking, banking_report):
    figure = next(f for f in banking_report.figures if f.name == "labels")
    labels = banking.scores(model="linear@462", on="intents:test", by="label").sort_values("mean")
    assert "Of the 77 slices on intents:test, these are the 20" in figure.caption
    assert labels["label"].iloc[0][:12] in str(figure.spec)
