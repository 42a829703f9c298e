"""The typed names of conditions and sets. Only this module formats them or parses them.

A training set can be called "500", and a file's path can hold "@", ":" or "+". So each parser is
told which names exist, and uses the punctuation only for text that is not one of those names.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import product

from seedwise.wording import count

_SHORT_HASH = re.compile("[0-9a-f]{8}")
_SIZE = re.compile("[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class ConditionKey:
    """A condition's name: MODEL@TRAIN@SIZE@RECIPE, without the parts that are None."""

    model: str  # empty where a recipe's hash is given alone
    train: str | None = None
    train_rows: int | None = None
    recipe: str | None = None

    def __str__(self) -> str:
        size = self.train_rows if self.model == self.model_without_size else None
        return "@".join(str(part) for part in (self.model, self.train, size, self.recipe) if part)

    def with_size_in_model(self) -> "ConditionKey":
        """Return the key as the report shows it, where a model is called "bert (500 rows)"."""
        return replace(self, model=self.model_without_size + self._size_suffix)

    @property
    def model_without_size(self) -> str:
        return self.model.removesuffix(self._size_suffix)

    @property
    def _size_suffix(self) -> str:
        return f" ({count(self.train_rows, 'row')})" if self.train_rows else ""

    @classmethod
    def parse(cls, text: str, known: Iterable["ConditionKey"] = ()) -> "ConditionKey":
        """Read a name that a user gave. The result need not match any of the `known` keys.

        Where text could be read in two ways, a model's name comes first, then a size, then a
        training set, and then a recipe.
        """
        keys = list(known)
        for has_recipe, has_train, has_size in product((False, True), repeat=3):
            for key in keys:
                shortened = cls(
                    key.model,
                    key.train if has_train else None,
                    key.train_rows if has_size else None,
                    key.recipe if has_recipe else None,
                )
                if text in (str(shortened), str(shortened.with_size_in_model())):
                    return shortened
        if _SHORT_HASH.fullmatch(text):
            return cls("", recipe=text)
        model, *parts = text.split("@")
        if not model or "" in parts[-1:]:
            return cls(text)

        def take_last(pattern: re.Pattern[str]) -> str | None:
            is_train = any(key.train == "@".join(parts) for key in keys)
            return parts.pop() if parts and not is_train and pattern.fullmatch(parts[-1]) else None

        recipe, size = take_last(_SHORT_HASH), take_last(_SIZE)
        return cls(model, "@".join(parts) or None, int(size) if size else None, recipe)

    def selects(self, other: "ConditionKey") -> bool:
        """Whether `other` has every part that this key gives. An empty key selects nothing."""
        given = {name: part for name, part in vars(self).items() if part}
        return bool(given) and given.items() <= vars(other).items()


@dataclass(frozen=True)
class SetKey:
    """A set's name: NAME+STRESS:SPLIT@VERSION, without the parts that are None."""

    name: str  # a set's name, or a file's path
    split: str | None = None
    stress: str | None = None  # the edit of a stress test
    version: str | None = None  # the start of the fingerprint, for rows that were replaced

    def __str__(self) -> str:
        marked = {"+": self.stress, ":": self.split, "@": self.version}
        return self.name + "".join(mark + part for mark, part in marked.items() if part)

    @classmethod
    def parse(
        cls,
        text: str,
        is_known: Callable[[str], bool] = lambda name: False,
        stresses: Collection[str] = (),
    ) -> "SetKey":
        """Take parts off the end of `text`, until what is left is a known name or file.

        "+EDIT" is taken off only for an edit in `stresses`. Otherwise it is part of the name.
        """
        name = text

        def take_last(mark: str, fits: Callable[[str], object]) -> str | None:
            nonlocal name
            start, _, last = name.rpartition(mark)
            if not start or not fits(last) or is_known(name):
                return None
            name = start
            return last or None

        version = take_last("@", _SHORT_HASH.fullmatch)
        stress = take_last("+", stresses.__contains__)  # the edit may also follow the split
        split = take_last(":", lambda split: True)
        stress = stress or take_last("+", stresses.__contains__)
        return cls(name, split, stress, version)


def normalized_name(name: str) -> str:
    """Spell a set's name in the style of the built-in names: "ANLI_r1" becomes "anli-r1"."""
    return name.lower().replace("_", "-")
