"""`--name`: how models and sets are shown.

A view gets a renamed copy of the catalog, before anything is read from it. Every record, caveat and
sentence then has the display names, and no text is ever searched for the stored ones.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from seedwise.errors import SpecError, unknown
from seedwise.results import select
from seedwise.results.view import StudyView, set_name
from seedwise.store.catalog import Catalog, Condition
from seedwise.store.folder import Folder
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing, printable

Given = str | Iterable[str] | Mapping[str, str] | None
NamedItem = tuple[str, str]  # "model", "set" or "split", and its stored name


class ShownSet(SetInfo):
    """Its `on` is a display name, and so need not be name:split."""

    parts: tuple[str, str]

    @property
    def name(self) -> str:
        return self.parts[0]

    @property
    def split(self) -> str:
        return self.parts[1]


class ShownSize(Condition):
    """Its `model` says its size too, so that each size has a name and a colour of its own."""

    unsized: str

    @property
    def sized_model(self) -> str:
        return self.model


@dataclass(frozen=True)
class Renaming:
    changed: dict[NamedItem, str] = field(default_factory=dict)

    def shown(self, kind: str, stored: str) -> str:
        return self.changed.get((kind, stored), stored)

    def stored(self, kind: str, shown: str | None) -> str | None:
        found = (old for (own, old), new in self.changed.items() if (own, new) == (kind, shown))
        return next(found, shown)


def named_view(folder: Folder, given: Given) -> StudyView:
    """`given` is one or more STORED=SHOWN, or a mapping. The folder itself does not change."""
    view = StudyView(folder)
    renaming = view.memoize("display names", lambda: _parsed(view.catalog, given))
    _rename(view.catalog, renaming)
    return view


def of(view: StudyView) -> Renaming:
    """For what has to go by the stored names, such as published figures."""
    return view.memoize("display names", Renaming)


def of_side(view: StudyView, name: str) -> str:
    """MODEL or MODEL@TRAIN in the view's names. Either part may be a stored or a display name."""
    renaming = of(view)
    if ("model", name) in renaming.changed:
        return renaming.shown("model", name)
    model, train = select.model_and_train(view, name)
    unsized, sign, size = model.partition("@")
    model = renaming.shown("model", unsized) + sign + size
    if train is None:
        return model
    train, *rest = [train] if ("set", train) in renaming.changed else train.split("@")
    return "@".join([model, renaming.shown("set", train), *rest])


def renamed(query: select.Query, given: Given) -> select.Query:
    """The same selection, in a view that has these display names."""
    view, trains = named_view(query.view.folder, given), [*query.view.catalog.training]
    trains += [entry.condition.train for entry in query.view.catalog.runs if entry.condition.train]
    shown, sets = of(view).shown, (select.editions(query.view, name) for name in query.on)
    return replace(
        query,
        view=view,
        on=[shown("split", infos[0].on) for infos in sets],
        model=[of_side(view, name) for name in query.model],
        train=[shown("set", select.training_name(name, trains)) for name in query.train],
    )


def name_sizes(view: StudyView, side: str | None) -> str | None:
    """Makes each size of a model a model, before anything is read. Returns `side` as it is then."""
    entries = view.catalog.runs
    model, train = select.model_and_train(view, side or "")
    own = dict.fromkeys(
        e.condition.sized_model
        for e in entries
        if e.condition.model == model and e.condition.current and e.condition.train_rows
    )
    if len(own) > 1:
        raise SpecError(f"{model} has several sizes. Give --baseline {listing(own, 'or')}.")
    for entry in entries:
        if entry.condition.train_rows:
            name = f"{entry.condition.model} ({count(entry.condition.train_rows, 'row')})"
            if entry.condition.sized_model in (model, *own):
                side = "@".join(filter(None, [name, train]))
            entry.condition = ShownSize(
                **dict(entry.condition) | {"model": name}, unsized=entry.condition.model
            )
    return side


def _things(catalog: Catalog) -> list[NamedItem]:
    trains = [
        *(entry.condition.train for entry in catalog.runs if entry.condition.train),
        *catalog.training,
    ]
    things = [("model", entry.condition.model) for entry in catalog.runs]
    things += [("set", name) for name in [*trains, *map(set_name, catalog.sets)]]
    return list(dict.fromkeys([*things, *(("split", info.on) for info in catalog.sets)]))


def _meanings(things: list[NamedItem], name: str) -> list[NamedItem]:
    """`model:NAME` and `set:NAME` tell apart a model and a set of one name."""
    plain = [thing for thing in things if thing[1] == name]
    return plain or [thing for thing in things if ":".join(thing) == name]


def _parted(things: list[NamedItem], text: str) -> tuple[str, str]:
    """Either name may hold an equals sign."""
    ways = [(text[:n], text[n + 1 :]) for n, sign in enumerate(text) if sign == "="]
    if not ways:
        raise SpecError(f'--name is "{text}". Give two names, as in --name bert=BERT-base.')
    known = [way for way in ways if _meanings(things, way[0].strip())]
    known = [way for way in known if way[0].endswith(" ")] or known
    if len(known) > 1:
        choices = listing([f'"{stored} = {shown}"' for stored, shown in known], "or")
        raise SpecError(f'--name "{text}" has two meanings. Give {choices}, with the spaces.')
    return (known or ways)[0]


def _parsed(catalog: Catalog, given: Given) -> Renaming:
    things, changed = _things(catalog), dict[NamedItem, str]()
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or ()
        pairs = [_parted(things, str(text)) for text in texts]
    for stored, shown in pairs:
        thing, shown = _one(things, str(stored).strip()), _checked(stored, shown)
        if changed.setdefault(thing, shown) != shown:
            raise SpecError(f'--name gives {stored} two names, "{changed[thing]}" and "{shown}".')
    renaming = Renaming(changed | _of_splits(catalog, changed))
    _require_distinct(catalog, things, renaming)
    return renaming


def _one(things: list[NamedItem], name: str) -> NamedItem:
    found = _meanings(things, name)
    if not found:
        raise unknown("model or set", name, [stored for _, stored in things])
    if len(found) > 1:
        choices = listing([":".join(thing) for thing in found], "or")
        raise SpecError(f'"{name}" is both a model and a set. Give --name {choices}.')
    return found[0]


def _checked(stored: str, shown: object) -> str:
    if not isinstance(shown, str) or not shown.strip() or printable(shown) != shown:
        raise SpecError(f"--name gives {stored} the name {shown!r}. Give one line of text.")
    if "@" in shown:
        raise SpecError(
            f'--name gives {stored} the name "{shown}", but @ stands between a model and its '
            "training set. Give a name without it."
        )
    return shown.strip()


def _split(info: SetInfo) -> str:
    return info.on.rpartition(":")[2]


def _of_splits(catalog: Catalog, changed: Mapping[NamedItem, str]) -> dict[NamedItem, str]:
    """A set's only evaluated split takes its name. Others have theirs in brackets."""
    listed = {info.on: set_name(info) for info in catalog.sets if info.listed}
    splits, found = Counter(listed.values()), {}
    for info in catalog.sets:
        if (shown := changed.get(("set", set_name(info)))) and ("split", info.on) not in changed:
            is_alone = info.on in listed and splits[set_name(info)] == 1
            found["split", info.on] = shown if is_alone else f"{shown} ({_split(info)})"
    return found


def _require_distinct(catalog: Catalog, things: list[NamedItem], renaming: Renaming) -> None:
    """Only a set and one of its own splits may share a name, and what already did."""
    own = {(("set", set_name(info)), ("split", info.on)) for info in catalog.sets}
    for thing, shown in renaming.changed.items():
        for other in (other for other in things if renaming.shown(*other) == shown):
            is_as_before = other == thing or other[1] == thing[1] == shown
            if not (is_as_before or {(thing, other), (other, thing)} & own):
                raise SpecError(
                    f'--name would show both {thing[1]} and {other[1]} as "{shown}". '
                    "Give each a name of its own."
                )


def _rename(catalog: Catalog, renaming: Renaming) -> None:
    shown = renaming.shown
    for entry in catalog.runs:
        model, train = entry.condition.model, entry.condition.train
        entry.condition = entry.condition.replace(
            model=shown("model", model), train=train and shown("set", train)
        )
    catalog.training = {shown("set", name): info for name, info in catalog.training.items()}
    for place, info in enumerate(catalog.sets):
        if ("split", info.on) in renaming.changed:
            parts = shown("set", set_name(info)), _split(info)
            catalog.sets[place] = ShownSet(
                **dict(info) | {"on": shown("split", info.on)}, parts=parts
            )
    for row in (row for ladder in catalog.designs for row in ladder.rows):
        row.on = shown("split", row.on)
        for side in (row.a, row.b):
            side.model, side.train = shown("model", side.model), shown("set", side.train)
