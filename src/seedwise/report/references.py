"""References from `references.toml`: in a sentence, in a list, and for BibTeX."""

import re
import tomllib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path

from seedwise.render.formats import latex_text
from seedwise.wording import listing, printable

# The fields that are escaped for LaTeX, in the order in which a BibTeX entry has them.
_TEXTS = "author year booktitle journal school volume number pages publisher"


@dataclass(frozen=True)
class Reference:
    key: str
    author: str  # "Family, Given and Family, Given"
    title: str
    year: int
    booktitle: str = ""
    journal: str = ""
    school: str = ""
    volume: str = ""
    number: str = ""
    pages: str = ""
    publisher: str = ""
    doi: str = ""
    url: str = ""
    architecture: str = ""
    downloads: str = ""

    @property
    def names(self) -> list[list[str]]:
        """Each author's family name and given names."""
        return [name.split(", ") for name in self.author.split(" and ")]

    @property
    def short(self) -> str:
        families = [family for family, _ in self.names]
        return f"{listing(families) if len(families) < 4 else families[0] + ' et al.'} {self.year}"

    @property
    def text(self) -> str:
        venue = self.journal or (f"In {self.booktitle}" if self.booktitle else "")
        venue = venue or f"Master's thesis, {self.school}"
        venue += (self.volume and f" {self.volume}") + (self.number and f"({self.number})")
        parts = [
            listing(f"{given} {family}" for family, given in self.names),
            str(self.year),
            self.title,
            venue + (self.pages and f", pages {self.pages}"),
            self.publisher,
        ]
        text = " ".join(part if part.endswith("?") else f"{part}." for part in parts if part)
        return f"{text} {f'https://doi.org/{self.doi}' if self.doi else self.url}".rstrip()

    @property
    def bibtex(self) -> str:
        kind = "article" if self.journal else "inproceedings" if self.booktitle else "mastersthesis"
        fields = {
            "title": f"{{{latex_text(self.title)}}}",  # or a style would lower its capitals
            **{name: latex_text(str(getattr(self, name))) for name in _TEXTS.split()},
            "doi": self.doi,
            "url": self.url,
        }
        lines = (f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{kind}{{{self.key},\n{''.join(lines)}}}\n"


@cache
def every() -> dict[str, Reference]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {key: Reference(key, **fields) for key, fields in entries.items()}


def of_architecture(name: str) -> list[str]:
    return [key for key, each in every().items() if each.architecture == name]


def of_download(name: str) -> list[str]:
    """Only an original's own name counts: a look-alike may be anything."""
    known = (each for each in every().values() if each.downloads)
    return [each.key for each in known if re.fullmatch(each.downloads, name)]


@dataclass(frozen=True)
class CitedText:
    paragraphs: list[str]
    references: list[str]
    latex: list[str]  # the same paragraphs, which cite the keys in `bibtex`
    bibtex: str


class Citations:
    """Stands in for citations while a text is written, which can then be plain or LaTeX.

    The stand-ins are random, so no user's text has one.
    """

    def __init__(self) -> None:
        self._mark = uuid.uuid4().hex
        self._unknown: list[str] = []

    def __call__(self, *keys: str) -> str:
        """To follow a word. It brings its own space."""
        return f"{self._mark}{','.join(keys)}{self._mark}" if keys else ""

    def of_set(self, citation: Sequence[str] | None) -> str:
        """Cite a set's works. A work that is not in `references.toml` is given as it was stored."""
        keys = [key for key in citation or () if key in every()]
        unknown = [text for text in citation or () if text not in (*keys, *self._unknown)]
        self._unknown += unknown
        return self(*keys) + "".join(f" ({text})" for text in unknown)

    def resolved(self, paragraphs: list[str]) -> CitedText:
        """A work is cited where it first comes up."""
        cited: dict[str, Reference] = {}
        plain, latex = [""] * len(paragraphs), [""] * len(paragraphs)
        for place, paragraph in enumerate(paragraphs):
            pieces = paragraph.split(self._mark)
            for words, keys in zip_longest(pieces[::2], pieces[1::2], fillvalue=""):
                plain[place] += words
                latex[place] += latex_text(printable(words))
                if new := {k: every()[k] for k in keys.split(",") if k and k not in cited}:
                    plain[place] += f" ({'; '.join(each.short for each in new.values())})"
                    latex[place] += rf"~\citep{{{','.join(new)}}}"
                    cited |= new
        works = sorted(cited.values(), key=lambda each: (each.author.casefold(), each.year))
        references = [*(each.text for each in works), *(t.rstrip(".") + "." for t in self._unknown)]
        return CitedText(plain, references, latex, "\n".join(each.bibtex for each in works))
