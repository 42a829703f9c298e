from support.data import made_up, write

from seedwise.planning.conditions import Resolver
from seedwise.spec.load import read_study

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
    resolver = Resolver(read_study(write(tmp_path / "study.toml", STUDY)))
    trained = resolver.condition("m", "main.csv").rows.rows
    assert sorted(trained["premise"]) == sorted(rows["premise"][::2])
