"""Any study gets a report, with the sections that it has data for."""

import json
import re
import shutil

import pandas as pd
import pytest
from support import report as studies
from support.cli import seedwise as command
from support.report import Page, built

import seedwise
from seedwise.report import style
from seedwise.report.sections import examples

SCORED = "results confusions slices examples methods record"
SEEDS = f"{SCORED} seeds agreement"
SHAPES = {
    "empty": "",
    "nothing_finished": "record",
    "unlabelled": "record",
    "one_seed": SCORED,
    "troubled": SEEDS.replace("confusions", ""),  # its only finished model failed to learn
    "two_editions": SEEDS,
    "checkpoint_and_imports": f"{SEEDS} comparisons",
    "perfect_twins": f"{SEEDS} comparisons",
    "one_example": f"{SEEDS} comparisons",
    "other_labels": f"{SEEDS} comparisons",
    "one_model_two_trainings": f"{SEEDS} comparisons transfer",
}


def sections(path):
    return set(re.findall(r'<section id="([a-z]+)"', path.read_text("utf-8"))) - {"notes"}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_study_gets_just_the_sections_that_it_has_data_for(tmp_path, shape):
    getattr(studies, shape)(tmp_path)
    path = seedwise.open(tmp_path).report()
    assert path == tmp_path / "report.html"
    assert sections(path) == {"findings", *SHAPES[shape].split()}
    text = Page(path).text
    assert not re.search(r"\b(nan|NaN|None|NA)\b", text)
    assert ("There are no scores" in text) == ("results" not in SHAPES[shape])


def test_a_study_that_goes_by_macro_f1_is_reported_by_it(tmp_path):
    studies.other_labels(tmp_path)
    report, study = built(tmp_path), seedwise.open(tmp_path)
    tables = {table.name: table for table in report.tables}
    assert tables["results"].table.frame["mean"].equals(study.scores(metric="macro-f1")["mean"])
    assert (
        tables["results-accuracy"]
        .table.frame["mean"]
        .equals(study.scores(metric="accuracy")["mean"])
    )
    assert tables["comparisons"].table.frame["ci_low"].equals(study.compare("a", "b")["ci_low"])
    assert "share a value of team" in tables["results"].caption


def test_published_figures_stand_beside_ours_and_are_marked_as_published(tmp_path):
    sick, maker = studies.own_set("sick:test"), studies.Maker(tmp_path)
    settings = {"architecture": "transformer", "pretrained": "roberta-base"}
    maker.runs(
        "ours", {sick: studies.answers(studies.GOLD, 0.9, 2)}, train="sick", settings=settings
    )
    tables = {table.name: table for table in built(tmp_path).tables}
    assert tables["results"].shown().frame["Published"].tolist() == ["89.59"]
    assert "not measured here" in tables["results"].caption
    assert len(tables["published"].table.frame) == 8


@pytest.mark.parametrize("name", ["failure", "slice", "column", "mean", "hardware", "a.b [0]"])
def test_a_users_column_may_have_any_name(tmp_path, name):
    own = studies.pair_set("own:test", studies.GOLD, **{name: studies.KINDS})
    given = studies.answers(studies.GOLD, (studies.KINDS != "trap") * 0.9, 3)
    studies.Maker(tmp_path).runs("a", {own: given})
    assert f"On {name} “trap” of own:test, a gets 0.0%" in studies.said(built(tmp_path), "slices")


def test_nine_models_on_eight_sets_get_a_matrix_and_a_short_first_screen(tmp_path):
    studies.many(tmp_path)
    report = built(tmp_path, examples=False)
    summary = next(table for table in report.tables if table.name == "summary")
    assert summary.paged and summary.shown().frame.shape == (9, 1 + 8 + 1)
    assert max(len(f.sentences) for s in report.sections for f in s.findings) <= 5
    assert len({style.style(n).colour for n in range(9)}) == 9
    assert report.overview._repr_svg_().count("model-") == 9


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return studies.trained(tmp_path_factory.mktemp("trained"))


def test_a_trained_study_shows_its_curves_search_variance_and_record(trained):
    path = trained.report(vectors=studies.INPUTS / "vectors.txt")
    assert {"curves", "search", "variance", "transfer", "difficulty"} <= sections(path)
    text, status = Page(path).text, trained.status()
    run = trained.status(model="dam")["run"][0]
    record = json.loads((trained.path / "runs" / run / "run.json").read_text())
    for phrase in [
        "Length and similarity",
        "with 2 seeds, separately on 200 rows of pairs and on ",
        "3 epochs in batches of 16, and used Adam (Kingma and Ba 2015)",
        "a learning rate of 0.01",
        "We tried 3 values of the learning rate",
        f"torch {record['versions']['torch']}",
        status["hardware"].dropna().iloc[0],
    ]:
        assert phrase in text
    assert str(studies.INPUTS) not in text


def test_every_table_holds_the_numbers_of_its_verb(trained):
    tables = {table.name: table.table.frame for table in built(trained.path).tables}
    for name, frame in {
        "results": trained.scores(),
        "summary": trained.table(),
        "seeds": trained.scores(per_seed=True),
        "agreement": trained.agreement(),
        "labels": pd.concat(
            [trained.scores(on=on, by="label") for on in trained.scores()["on"].unique()]
        ),
        "slices-challenge-test-construction": trained.scores(on="challenge", by="construction"),
        "transfer": trained.transfer(),
        "search-trials": trained.trials(),
        "variance": trained.variance(),
        "difficulty": trained.difficulty(),
    }.items():
        numbers = frame.select_dtypes("float").reset_index(drop=True)
        assert numbers.size
        pd.testing.assert_frame_equal(tables[name][numbers.columns], numbers, obj=name)
    sizes = tables["results"].dropna(subset="parameters")["parameters"]
    stored = {json.loads(p.read_text())["parameters"] for p in trained.path.glob("runs/*/run.json")}
    assert len(sizes) and set(sizes) <= stored


def marks(spec):
    """Every data point of a figure that has a tip."""
    if isinstance(spec, dict) and "tip" in spec:
        yield spec
    elif isinstance(spec, dict | list):
        for part in spec.values() if isinstance(spec, dict) else spec:
            yield from marks(part)


def test_a_model_on_one_training_set_has_one_colour_in_every_figure(trained):
    figures = trained.figures()
    colours = {}
    for name in ("seeds", "learning-curves", "search-expected-best"):
        for mark in marks(figures[name].spec):
            if model := re.match(r"(dam|searched|commonest)@\w+", mark["tip"]):
                colours.setdefault(model[0], set()).add(mark["colour"])
    assert sorted(map(len, colours.values())) == [1, 1, 1, 1]
    assert len(set.union(*colours.values())) == 4


def test_every_run_is_a_dot_at_its_own_score(two_models):
    dots = [
        m["x"] for m in marks(two_models.figures()["seeds"].spec) if m["tip"].startswith("seed")
    ]
    assert sorted(dots) == pytest.approx(sorted(two_models.scores(per_seed=True)["accuracy"] * 100))


def test_a_note_that_several_tables_share_is_given_once_and_they_point_to_it(tmp_path):
    studies.checkpoint_and_imports(tmp_path)
    page = Page(seedwise.open(tmp_path).report(examples=False))
    shared = built(tmp_path, examples=False).notes
    assert shared and [page.text.count(note.text) for note in shared] == [1] * len(shared)
    targets = {value for name, value in page.attributes if name == "id"}
    pointers = [value[1:] for name, value in page.attributes if name == "href" and value[0] == "#"]
    assert set(pointers) <= targets and pointers.count("note-N1") > 1


def test_display_names_change_no_number_of_a_trained_study(trained):
    names = {"dam": "DAM", "pairs": "Pairs: 1/2", "few": "Few", "challenge:test": "Hard v1.0"}
    plain, named = built(trained.path), built(trained.path, names=names)
    tables = [table for table in named.tables if table.name != "names"]
    for one, other in zip(plain.tables, tables, strict=True):
        numbers = [
            t.table.frame.select_dtypes("number").to_numpy(float, na_value=-1) for t in (one, other)
        ]
        assert numbers[0].tolist() == numbers[1].tolist(), one.name
    shown = [table.shown().frame.drop(columns="note").to_csv() for table in tables]
    shown += [json.dumps(figure.spec) for figure in named.figures]
    shown = [
        text
        for text, table in zip(shown, [*tables, *named.figures], strict=True)
        if table.name != "recipes"
    ]
    assert not re.search(r"\bdam\b|pairs:|few:|challenge:", " ".join(shown))


def test_a_damaged_curve_costs_only_its_own_line(trained, tmp_path):
    copy = shutil.copytree(trained.path, tmp_path / "copy")
    run = trained.scores(per_seed=True, model="dam")["run"].iloc[0]
    (copy / "runs" / run / "curve.parquet").write_bytes(b"cut")
    curves = next(section for section in built(copy).sections if section.name == "curves")
    assert curves.warnings[0].text.startswith(f"runs/{run}/curve.parquet is damaged")


def test_without_the_chart_library_the_tables_remain_and_the_page_says_so(
    two_models, tmp_path, monkeypatch, caplog
):
    missing = "raise ModuleNotFoundError(\"No module named 'vl_convert'\")"
    (tmp_path / "vl_convert.py").write_text(missing)
    monkeypatch.syspath_prepend(tmp_path)  # for the process that draws
    page = Page(two_models.report(tmp_path / "plain.html", export=tmp_path))
    assert "This report has no charts" in page.text and "no charts" in caplog.text
    assert "figure" not in page.tags and "table" in page.tags
    assert (tmp_path / "tables" / "results.tex").exists()
    with pytest.raises(seedwise.SeedwiseError, match="pip install vl-convert-python"):
        two_models.figures()["seeds"].save(tmp_path / "seeds.pdf")


def test_the_browser_holds_every_row_with_the_votes_of_examples(two_models, two_models_page):
    own = Page(two_models_page).sets[0]
    listed = two_models.examples(on="own", model="good").sort_values("row")
    good = next(model for model in own["models"] if model["name"] == "good")
    assert own["premise"] == listed["premise"].tolist() and len(own["row"]) == 600
    for code, (_, row) in zip(good["codes"], listed.iterrows(), strict=True):
        votes = {good["answers"][answer]: runs for runs, answer in good["tallies"][code]}
        assert votes == {a: row[f"votes_{a}"] for a in good["answers"] if row[f"votes_{a}"]}


@pytest.mark.usefixtures("without_charts")
@pytest.mark.parametrize("limit", [("MAX_ROWS", 100), ("MAX_BYTES", 8_000)])
def test_a_browser_that_leaves_rows_out_says_so_and_keeps_the_most_disputed(
    two_models, tmp_path, monkeypatch, limit
):
    monkeypatch.setattr(examples, *limit)
    page = Page(two_models.report(tmp_path / "cut.html"))
    kept = page.sets[0]["row"]
    assert 20 < len(kept) < 600
    assert f"holds {len(kept)} of the 600 labelled pairs of own:test" in page.text
    disputed = two_models.examples(on="own").groupby("row")["disagreement"].mean()
    assert set(disputed.index[disputed >= disputed.max() - 1e-9]) <= set(kept)


def test_the_command_writes_where_it_is_told_and_can_leave_the_sentences_out(tmp_path):
    studies.one_seed(tmp_path / "study")
    out = tmp_path / "new folder" / "shared.html"
    done = command("report", tmp_path / "study", "--out", out, "--no-examples")
    assert done.stdout.strip() == str(out)
    assert "results" in sections(out) and not Page(out).sets
    assert not (tmp_path / "study" / "report.html").exists()
    assert "not a study folder" in command("report", tmp_path, status=2).stderr


def test_a_figure_replaces_only_its_own_unedited_file(two_models, tmp_path):
    figures, path = two_models.figures(), tmp_path / "figure.svg"
    first = figures["seeds"].save(path).read_bytes()
    assert figures["overview"].save(path).read_bytes() != first
    for taken in (path, tmp_path / "mine.svg"):
        taken.write_text("<svg>mine</svg>")
        with pytest.raises(seedwise.SeedwiseError, match=rf"{taken.name}.*another name"):
            figures["seeds"].save(taken)
        assert taken.read_text() == "<svg>mine</svg>"


def test_a_slip_in_the_path_overwrites_nothing(two_models, tmp_path):
    precious = tmp_path / "study.toml"
    precious.write_text("seeds = 5")
    with pytest.raises(seedwise.SeedwiseError, match=r"ends in \.html"):
        two_models.report(precious)
    with pytest.raises(seedwise.SeedwiseError, match="Give a folder"):
        two_models.report(export=precious)
    with pytest.raises(seedwise.SeedwiseError, match=r"\.pdf, \.svg or \.png"):
        two_models.figures()["seeds"].save(precious)
    assert precious.read_text() == "seeds = 5"
