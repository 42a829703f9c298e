"""`--name`: how models and sets are shown.

A view's catalog is renamed before anything is read from it. Every record, caveat and sentence then
has the display names, and no text is ever searched for the stored ones.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from seedwise.errors import SpecError, unknown
from seedwise.keys import SetKey
from seedwise.results import select
from seedwise.results.view import StudyView
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder
from seedwise.wording import listing, printable

Given = str | Iterable[str] | Mapping[str, str] | None
NamedItem = tuple[str, str]  # "model", "set" or "split", and its stored name


@dataclass(frozen=True)
class Renaming:
    """Translates between stored names and display names."""

    changed: dict[NamedItem, str] = field(default_factory=dict)

    def shown(self, kind: str, stored: str) -> str:
        return self.changed.get((kind, stored), stored)

    def stored(self, kind: str, shown: str | None) -> str | None:
        items = (item for item, name in self.changed.items() if name == shown)
        return next((stored for item_kind, stored in items if item_kind == kind), shown)


def named_view(folder: Folder, given: Given) -> StudyView:
    """Return a view with display names: one or more STORED=SHOWN, or a mapping. No file changes."""
    view = StudyView(folder)
    if (names := view.memoize("display names", lambda: _parse_names(view.catalog, given))).changed:
        view.catalog = _renamed_catalog(view.catalog, names)
    return view


def renaming(view: StudyView) -> Renaming:
    """Return the view's `Renaming`, for data that uses stored names, such as published scores."""
    return view.memoize("display names", Renaming)


def shown_condition(view: StudyView, name: str) -> str:
    """Return a model's name with display names in it. Each given part may be stored or shown."""
    conditions = [*view.folder.catalog().conditions, *view.catalog.conditions]
    key, shown = select.parse_condition(conditions, name), renaming(view).shown
    train = key.train and shown("set", key.train)
    return str(replace(key, model=shown("model", key.model), train=train))


def rename_query(query: select.Query, view: StudyView) -> select.Query:
    """Return the same selection in a view with display names, which the query may use too."""
    stored, shown = query.view, renaming(view).shown
    trains = [*_training_sets(stored.catalog), *_training_sets(view.catalog)]

    def shown_set(name: str) -> str:
        if not select.find_set_versions(stored, name) and select.find_set_versions(view, name):
            return name
        *others, info = select.set_versions(stored, name)
        on = shown("split", info.on)
        return on if others or info.current else str(SetKey(on, version=info.fingerprint[:8]))

    return replace(
        query,
        view=view,
        on=[shown_set(name) for name in query.on],
        model=[shown_condition(view, name) for name in query.model],
        train=[shown("set", select.training_name(name, trains)) for name in query.train],
    )


def name_sizes(view: StudyView, baseline: str | None) -> str | None:
    """Treat each training size as a separate model, with its own name and colour in the report.

    Call this before anything is read from the view. Return the new name of `baseline`.
    """
    if baseline is not None:
        key = select.parse_condition(view.catalog.conditions, baseline)
        runs = select.runs(select.Query(view, model=[baseline]), ["main", "trial", "varied"])
        sizes = dict.fromkeys(
            replace(key, model=run.condition.model, train_rows=run.condition.train_rows)
            for run in runs
        )
        if len(sizes) > 1:
            choices = listing(map(str, sizes), "or")
            raise SpecError(f"{baseline} has several sizes. Give --baseline {choices}.")
        baseline = str(next(iter(sizes)).with_size_in_model())
    for run in view.catalog.runs:
        if run.condition.train_rows:
            model = run.condition.key.with_size_in_model().model
            run.condition = run.condition.replace(model=model)
    return baseline


def _training_sets(catalog: Catalog) -> list[str]:
    return [*(c.train for c in catalog.conditions if c.train), *catalog.training]


def _named_items(catalog: Catalog) -> list[NamedItem]:
    items = [("model", condition.model) for condition in catalog.conditions]
    items += [("set", name) for name in [*_training_sets(catalog), *(i.name for i in catalog.sets)]]
    return list(dict.fromkeys([*items, *(("split", info.on) for info in catalog.sets)]))


def _items_called(items: list[NamedItem], name: str) -> list[NamedItem]:
    """Return the items that a name can mean. `model:NAME` and `set:NAME` say which kind."""
    plain = [item for item in items if item[1] == name]
    return plain or [item for item in items if ":".join(item) == name]


def _split_assignment(items: list[NamedItem], text: str) -> tuple[str, str]:
    """Return the two names in STORED=SHOWN. Either name may hold an equals sign."""
    readings = [(text[:n], text[n + 1 :]) for n, sign in enumerate(text) if sign == "="]
    if not readings:
        raise SpecError(f'--name is "{text}". Give two names, as in --name bert=BERT-base.')
    known = [reading for reading in readings if _items_called(items, reading[0].strip())]
    known = [reading for reading in known if reading[0].endswith(" ")] or known
    if len(known) > 1:
        choices = listing([f'"{stored} = {shown}"' for stored, shown in known], "or")
        raise SpecError(f'--name "{text}" has two meanings. Give {choices}, with the spaces.')
    return (known or readings)[0]


def _parse_names(catalog: Catalog, given: Given) -> Renaming:
    items, changed = _named_items(catalog), dict[NamedItem, str]()
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or ()
        pairs = [_split_assignment(items, str(text)) for text in texts]
    for stored, shown in pairs:
        item, shown = _only_item_called(items, str(stored).strip()), _checked_name(stored, shown)
        if changed.setdefault(item, shown) != shown:
            raise SpecError(f'--name gives {stored} two names, "{changed[item]}" and "{shown}".')
    names = Renaming(changed | _default_split_names(catalog, changed))
    _require_distinct(catalog, items, names)
    return names


def _only_item_called(items: list[NamedItem], name: str) -> NamedItem:
    meanings = _items_called(items, name)
    if not meanings:
        raise unknown("model or set", name, [stored for _, stored in items])
    if len(meanings) > 1:
        choices = listing([":".join(item) for item in meanings], "or")
        raise SpecError(f'"{name}" is both a model and a set. Give --name {choices}.')
    return meanings[0]


def _checked_name(stored: str, shown: object) -> str:
    if not isinstance(shown, str) or not shown.strip() or printable(shown) != shown:
        raise SpecError(f"--name gives {stored} the name {shown!r}. Give one line of text.")
    if "@" in shown:
        raise SpecError(
            f'--name gives {stored} the name "{shown}", but @ separates a model from its training '
            "set. Give a name without @."
        )
    return shown.strip()


def _default_split_names(
    catalog: Catalog, changed: Mapping[NamedItem, str]
) -> dict[NamedItem, str]:
    """Name the splits of renamed sets: "SICK" for an only evaluated split, else "SICK (test)"."""
    listed = {info.on: info.name for info in catalog.sets if info.listed}
    split_counts, names = Counter(listed.values()), {}
    for info in catalog.sets:
        if (shown := changed.get(("set", info.name))) and ("split", info.on) not in changed:
            is_alone = info.on in listed and split_counts[info.name] == 1
            names["split", info.on] = shown if is_alone else f"{shown} ({info.split})"
    return names


def _require_distinct(catalog: Catalog, items: list[NamedItem], names: Renaming) -> None:
    """Refuse one name for two items, unless they are a set and its split or already shared it."""
    related = {(("set", info.name), ("split", info.on)) for info in catalog.sets}
    for item, shown in names.changed.items():
        for other in (other for other in items if names.shown(*other) == shown):
            is_as_before = other == item or other[1] == item[1] == shown
            if not (is_as_before or {(item, other), (other, item)} & related):
                raise SpecError(
                    f'--name would show both {item[1]} and {other[1]} as "{shown}". Give them '
                    "different names."
                )


def _renamed_catalog(catalog: Catalog, names: Renaming) -> Catalog:
    shown = names.shown
    catalog = catalog.with_model_names(lambda model: shown("model", model))
    for run in catalog.runs:
        if run.condition.train:
            run.condition = run.condition.replace(train=shown("set", run.condition.train))
    catalog.training = {shown("set", name): info for name, info in catalog.training.items()}
    for info in catalog.sets:
        if ("split", info.on) in names.changed:
            info.show_as(shown("split", info.on), shown("set", info.name))
    for comparison in (row for design in catalog.designs for row in design.rows):
        comparison.on = shown("split", comparison.on)
        for arm in (comparison.a, comparison.b):
            arm.train = arm.train and shown("set", arm.train)
    return catalog
