"""Commands that share a folder, caught between entering their runs and training them."""

from support.small_studies import run, study

from seedwise.planning import catalog
from seedwise.planning.plan import Planner
from seedwise.planning.resolver import Resolver
from seedwise.spec.load import read_study
from seedwise.spec.overrides import Overrides, overridden
from seedwise.store.folder import Folder


def enter(folder, file):
    resolver = Resolver(file, folder)
    plan = Planner(resolver).plan()
    catalog.enter_runs(resolver, plan)
    return plan


def seeds(folder):
    return [entry.seed for entry in folder.catalog().runs if entry.condition.current]


def test_commands_that_share_out_the_seeds_keep_each_others_waiting_runs(tmp_path):
    folder, file = Folder(tmp_path), read_study(study(seeds=3))
    for share in ([0, 1], [2, 3]):
        enter(folder, overridden(file, Overrides(seeds=share)))
    assert seeds(folder) == [0, 1, 2, 3]
    enter(folder, file)  # the file itself has the last word on runs that never began
    assert seeds(folder) == [0, 1, 2]


def test_a_run_that_was_struck_out_while_it_waited_is_named_when_it_ends(tmp_path, monkeypatch):
    from seedwise.executors import local

    folder, execute = Folder(tmp_path), local.execute

    def after_another_command(*arguments):
        enter(folder, read_study(study(seeds=[5])))
        assert seeds(folder) == [5]
        execute(*arguments)

    monkeypatch.setattr(local, "execute", after_another_command)
    run(study(), tmp_path)
    assert seeds(folder) == [5, 0, 1]
