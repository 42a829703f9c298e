from support.data import made_up, write
from support.planning import planned_condition

STUDY = """
seeds = 1
train = ["main.csv"]
[models.m]
architecture = "dam"
extra_train = ["more.csv"]
"""


def test_extra_rows_that_are_marked_as_test_are_not_trained_on(tmp_path):
    rows = made_up(80).assign(split=["train", "test"] * 40)
    rows[:40].to_csv(tmp_path / "main.csv", index=False)
    rows[40:].to_csv(tmp_path / "more.csv", index=False)
    study = write(tmp_path / "study.toml", STUDY)
    trained = planned_condition(study, "m", "main.csv").rows.rows
    assert sorted(trained["premise"]) == sorted(rows["premise"][::2])
