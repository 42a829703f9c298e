"""Seeds, run identity, and importing into a study that already holds runs."""

from pathlib import Path

import pytest
from support.data import answers, contents, made_up, names, refusal, stored, write

from seedwise import Study, import_predictions
from seedwise.data.library import load_source
from seedwise.data.samples import sampled
from seedwise.importer.seeds import seeds_of_paths
from seedwise.store.folder import Folder

SET = made_up(120)
RUNS = [answers(SET["label"], seed) for seed in range(3)]


@pytest.fixture
def bring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SET.to_csv("first.csv", index=False)
    made_up(120, seed=1).to_csv("second.csv", index=False)

    def run(files, model="m", on="first.csv", **keywords):
        paths = [write(Path(name), "\n".join(RUNS[number])) for name, number in files.items()]
        return import_predictions("study", paths, model=model, on=on, **keywords)

    return run


def entries():
    return Folder("study").catalog().runs


@pytest.mark.parametrize(
    ("paths", "seeds"),
    [
        (["x/seed_10/hans/p.txt", "x/seed_2/hans/p.txt"], [10, 2]),
        (["hans_s10e3.csv", "hans_s2e3.csv"], [10, 2]),
        (["a/run-3/p.txt", "a/run-1/p.txt"], [3, 1]),
        (["bert-seed42/mnli/p.txt"], [42]),
        (["release=multiberts,pretrain_id=0,n_steps=1M,lr=2e-05,ft_seed=4.tsv"], [4]),
        (["seed7/a.txt", "seed7/b.txt"], [None, None]),
        (["preds1.txt", "epochs3.txt", "checkpoint-500/p.txt"], [None] * 3),
        (["/home/s1234567/p.txt"], [None]),
        (["run_2025-01-02.txt"], [None]),
    ],
)
def test_a_seed_comes_only_from_a_name_that_says_so(paths, seeds):
    assert [in_path.seed for in_path in seeds_of_paths([*map(Path, paths)])] == seeds


@pytest.mark.parametrize("folder", ["s5", "run-5", "seed_5"])
@pytest.mark.parametrize(
    ("paths", "seeds"),
    [
        (["p.txt"], [None]),
        (["../p.txt"], [None]),
        (["{above}/work/p.txt"], [None]),
        (["{above}/other/p.txt"], [None]),
        (["p.txt", "../../elsewhere/p.txt"], [None, None]),
        (["{above}/work/p.txt", "/elsewhere/p.txt"], [None, None]),
        (["hans_s3.csv"], [3]),
        (["run-3/p.txt"], [3]),
        (["{above}/work/seed_3/hans/p.txt"], [3]),
        (["{above}/p.txt", "{above}/../seed_6/p.txt"], [5, 6]),
        (["../../{folder}/p.txt"], [5]),
    ],
)
def test_a_folder_above_the_working_folder_gives_no_seed_unless_it_is_singled_out(
    tmp_path, monkeypatch, folder, paths, seeds
):
    (tmp_path / folder / "work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / folder / "work")
    typed = [Path(path.format(above=tmp_path / folder, folder=folder)) for path in paths]
    assert [in_path.seed for in_path in seeds_of_paths(typed)] == seeds


def test_the_home_folder_gives_no_seed(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "s5"))
    for path in (tmp_path / "s5" / "p.txt", Path("~/p.txt")):
        assert seeds_of_paths([path])[0].seed is None


def test_a_seed_comes_from_the_name_of_a_link_and_not_from_its_target(bring):
    Path("a.txt").symlink_to(write(Path("seed_5/p.txt"), "\n".join(RUNS[0])))
    Path("seed_2.txt").symlink_to(write(Path("seed_6/p.txt"), "\n".join(RUNS[1])))
    assert import_predictions("study", "a.txt", model="m", on="first.csv")["seed"].isna().all()
    assert import_predictions("study", "seed_2.txt", model="m", on="first.csv")["seed"][0] == 2


@pytest.mark.parametrize(
    ("files", "keywords", "seeds", "doubtful"),
    [
        ({"s3/bucket/p.txt": 0}, {}, [3], "s3"),
        ({"seed42-runs/hans_s3.txt": 0}, {}, [42], "seed42-runs"),
        ({"s3/a.txt": 0, "seed_1/a.txt": 1, "b.txt": 2}, {}, [3, 1], "s3"),
        ({"s3/bucket/p.txt": 0}, {"seeds": [1]}, [1], None),
        ({"s3/bucket/p.txt": 0}, {"fixed": True}, [], None),
        ({"seed_3/p.txt": 0}, {}, [3], None),
        ({"s3/p.txt": 0, "s4/p.txt": 1}, {}, [3, 4], None),
    ],
)
def test_a_seed_from_a_folder_that_may_mean_something_else_draws_a_warning(
    bring, caplog, files, keywords, seeds, doubtful
):
    assert bring(files, **keywords)["seed"].dropna().tolist() == seeds
    warnings = [text for text in caplog.messages if "folder name" in text]
    assert len(warnings) == bool(doubtful)
    assert all(f'"{doubtful}"' in text and "--seeds" in text for text in warnings)


def test_a_seed_is_one_run_across_sets_whatever_the_order_of_files(bring):
    assert bring({"seed2.txt": 0, "seed1.txt": 1})["seed"].tolist() == [2, 1]
    bring({"a.txt": 2, "b.txt": 0}, on="second.csv", seeds=[1, 2])
    assert (
        len(entries()) == 2
        and len({(e.condition.hash, e.condition.recipe) for e in entries()}) == 1
    )
    assert {e.seed: names(p) for e, p in stored("study", "second:all")} == {1: RUNS[2], 2: RUNS[0]}
    assert Folder("study").run(entries()[0].id).record().origin == "imported"


def test_runs_without_seeds_are_not_linked_across_sets(bring):
    assert "not linked" in bring({"a.txt": 0}).attrs["notes"][-1]
    bring({"a.txt": 0}, on="second.csv")
    assert len({entry.id for entry in entries()}) == 2


@pytest.mark.parametrize("seeds", [None, [4, 5, 6]])
def test_importing_twice_adds_nothing(bring, seeds):
    files = {"a.txt": 0, "b.txt": 1, "same-as-a.txt": 0}
    assert set(bring(files, seeds=seeds)["status"]) == {"added"}
    before = contents(Path("study"))
    assert set(bring(files, seeds=seeds)["status"]) == {"unchanged"}
    assert set(bring({"renamed.txt": 1})["status"]) == {"unchanged"}
    assert contents(Path("study")) == before and len(entries()) == 3


def test_giving_seeds_later_does_not_count_runs_twice(bring):
    bring({"a.txt": 0, "b.txt": 1})
    bring({"a.txt": 0, "b.txt": 1}, seeds=[1, 2])
    assert [entry.seed for entry in entries()] == [1, 2]


def test_identical_runs_under_two_seeds_draw_a_warning(bring, caplog):
    bring({"seed1.txt": 0})
    bring({"seed2.txt": 0})
    assert "exactly the same answers" in caplog.text


def test_other_answers_for_a_seed_need_replace(bring):
    bring({"seed1.txt": 0})
    before = contents(Path("study"))
    assert "--replace" in refusal(bring, {"seed2.txt": 2, "seed1.txt": 1})
    assert contents(Path("study")) == before
    assert bring({"seed1.txt": 1}, replace=True)["status"].tolist() == ["replaced"]
    assert [names(p) for _, p in stored("study")] == [RUNS[1]]


def test_replacing_a_run_without_a_seed_leaves_other_files_runs(bring):
    bring({"a.txt": 0, "b.txt": 1})
    bring({"a.txt": 2}, replace=True)
    assert [names(p) for _, p in stored("study")] == [RUNS[1], RUNS[2]]


def test_two_files_cannot_be_one_seed(bring):
    assert "both be seed 1" in refusal(bring, {"x_seed1.txt": 0, "y_seed1.txt": 1})


def test_imported_runs_are_never_pooled_with_trained_ones(bring):
    bring({"seed1.txt": 0}, train="mnli")
    with Folder("study").editing() as catalog:
        catalog.runs[0].condition = catalog.runs[0].condition.replace(origin="trained")
    assert "another --model" in refusal(bring, {"seed2.txt": 1}, train="mnli")
    assert len(bring({"seed2.txt": 1}, train="snli")) == 1


def test_the_training_set_is_remembered_and_its_held_out_split_is_found(bring, monkeypatch):
    bring({"seed1.txt": 0}, train="mnli")
    assert entries()[0].condition.held_out is None
    write(Path("data.toml"), '[data.mnli]\nmatched = "second.csv"')
    monkeypatch.setenv("SEEDWISE_DATA", ".")
    assert bring({"seed1.txt": 1}, on="mnli")["train"].tolist() == ["mnli"]
    (entry,) = entries()
    assert entry.condition.held_out == Folder("study").catalog().sets[1].fingerprint


def test_a_set_in_the_study_needs_no_original_and_keeps_its_group(bring):
    bring({"seed1.txt": 0}, options={"group": "premise"})
    bring({"seed2.txt": 1})
    Path("first.csv").unlink()
    path = write(Path("seed3.txt"), "\n".join(RUNS[2]))
    Study("study").import_predictions(path, model="m", on="first")
    assert len(stored("study")) == 3
    assert Folder("study").catalog().sets[0].group == "premise"


def test_a_file_for_the_whole_set_answers_the_sample_that_the_study_drew(bring):
    folder, sample = Folder("study"), sampled(load_source("first.csv"), 50)
    with folder.editing() as catalog:
        folder.add_set(catalog, sample)
    bring({"a.txt": 0}, on="first")
    assert names(stored("study")[0][1]) == [RUNS[0][int(id[1:])] for id in sample.rows["id"]]
    write(Path("b.txt"), "\n".join(RUNS[0][:100]))
    message = refusal(import_predictions, "study", "b.txt", model="m", on="first")
    assert "too long" in message and "cut to a sample of 50 of its 120 rows" in message


def test_a_path_means_the_file_as_it_is_now(bring):
    Path("first.csv").rename("sick.csv")
    before = bring({"a.txt": 0}, on="sick.csv")["accuracy"][0]
    Path("second.csv").replace("sick.csv")
    assert bring({"a.txt": 0}, on="sick.csv")["accuracy"][0] < before - 0.3


def test_importing_again_mends_damaged_files(bring):
    bring({"seed1.txt": 0})
    for path in [*Path("study").rglob("*.parquet"), *Path("study").rglob("run.json")]:
        path.write_bytes(b"damaged")
    bring({"seed1.txt": 0})
    folder = Folder("study")
    assert names(stored("study")[0][1]) == RUNS[0] and folder.run(entries()[0].id).record()
    assert len(folder.rows(folder.catalog().sets[0])) == 120


def test_a_forgotten_folder_argument_overwrites_no_file(bring):
    message = refusal(import_predictions, "first.csv", "second.csv", model="m", on="first.csv")
    assert "study folder first" in message
