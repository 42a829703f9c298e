"""The stress tests that a query selects."""

from dataclasses import dataclass

from seedwise.data.stress import describe_edit
from seedwise.results import select
from seedwise.results.select import Query
from seedwise.results.view import Group
from seedwise.store.set_info import SetInfo


@dataclass(frozen=True)
class StressTest:
    """One group on an edit of one set."""

    group: Group
    source: SetInfo
    edited: SetInfo
    name: str


def select_stress_tests(query: Query) -> list[StressTest]:
    """Returns the query's tests. `on` names a set for all of its tests, or SET+NAME for one."""
    view = query.view
    named = [info for name in query.on for info in select.set_versions(view, name)]
    tests: dict[object, StressTest] = {}
    for group in select.groups(query):
        evaluated = (info for info in view.catalog.sets if view.concerns(group, info))
        for info in sorted(
            evaluated, key=lambda info: (view.unstressed(info).current, info.current)
        ):
            source = view.unstressed(info)
            is_wanted = not named or info in named or source in named
            if info.stress and source is not info and is_wanted:
                test = StressTest(group, source, info, info.stress.name)
                # Of several versions, the last is the current one, or else the latest.
                tests[group, source.on, test.name] = test
    sets, groups = [info.on for info in view.catalog.sets], select.groups(query)
    return sorted(tests.values(), key=lambda t: (groups.index(t.group), sets.index(t.source.on)))


def describe_edits(tests: list[StressTest]) -> str:
    """Says in one sentence what each edit does."""
    is_single = all(test.source.single for test in tests)
    return "; ".join(dict.fromkeys(describe_edit(test.name, is_single) for test in tests)) + "."
