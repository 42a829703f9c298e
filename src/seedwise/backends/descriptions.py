"""The `descriptions` of a study's sets, for the models that are told what each class means."""

import re
from collections.abc import Iterable, Mapping, Sequence

from seedwise.data.label_column import label_key
from seedwise.errors import SpecError, suggestion
from seedwise.planning.resolver import Resolver
from seedwise.wording import listing

Descriptions = Mapping[str, Mapping[str, str]]  # by the set's name, and then by class
NUMBERED_CLASS = re.compile(r"(label|class)?[ _-]*\d+", re.IGNORECASE)


def study_descriptions(resolver: Resolver, refs: Sequence[str]) -> Descriptions:
    sets = (resolver.library.find(resolver.library.without_stress(ref)[0])[0] for ref in refs)
    return {named.name: named.spec.descriptions for named in sets if named.spec.descriptions}


def task_descriptions(
    names: Iterable[str], classes: Sequence[str], descriptions: Descriptions
) -> dict[str, str]:
    """Join the descriptions of the named sets, which share these classes. They must agree."""
    described: dict[str, str] = {}
    for name in dict.fromkeys(names):
        written = descriptions.get(name, {})
        for label, text in descriptions_by_class(written, classes, f"[data.{name}]").items():
            if described.setdefault(label, text) != text:
                raise SpecError(
                    f"[data.{name}] describes {label} differently from another set with the same "
                    "classes. Use one description, or rename one set's classes with `label_map`."
                )
    return dict(sorted(described.items()))


def descriptions_by_class(
    written: Mapping[str, str], classes: Sequence[str], where: str
) -> dict[str, str]:
    """Spell the keys of `written` as `classes` does. `where` names its source in an error."""
    described = {}
    for key, text in written.items():
        if (label := find_class(key, classes)) is None:
            raise SpecError(
                f'{where} has an entry in `descriptions` for "{key}", which is not one of the '
                f"classes.{suggestion(key, classes)} The classes are {listing(classes)}."
            )
        if text.strip():
            described[label] = " ".join(text.split())
    return described


def find_class(name: str, classes: Sequence[str]) -> str | None:
    """Return the class that a study file means by `name`, in any letter case."""
    spelling = {label_key(label): label for label in classes}
    spelling |= {label: label for label in classes}  # IT and it may be two classes
    return spelling.get(name) or spelling.get(label_key(name))
