"""Counterfactual SNLI's published files, and the splits that join originals with their revisions.

The makers publish three files for each split: the original SNLI pairs, the pairs with a revised
premise, and those with a revised hypothesis. No column links them. Revised rows 2i and 2i + 1 come
from original row i. That holds only for the unchanged files, so each is checked by its checksum.
"""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from seedwise.data.cache import Download, fetch_first
from seedwise.data.formats.archives import open_unpacked
from seedwise.data.formats.read import read_file, shown
from seedwise.data.formats.text_table import ReadOptions, TextTable, from_rows
from seedwise.data.second_sources import on_github
from seedwise.data.split_names import TEST, TRAIN, VALIDATION
from seedwise.errors import DataError
from seedwise.wording import listing

log = logging.getLogger(__name__)

FAMILY, KIND = "family", "kind"  # the columns that a joined split gains
ORIGINAL, REVISED_PREMISE, REVISED_HYPOTHESIS = "original", "revised_premise", "revised_hypothesis"
WITH_ORIGINALS = "_with_originals"  # ends the name of a revised set's further splits
FAMILIES = {TRAIN: 1_666, VALIDATION: 200, TEST: 400}  # the number in each split
ROWS_PER_FAMILY = {ORIGINAL: 1, REVISED_PREMISE: 2, REVISED_HYPOTHESIS: 2}

_FOLDER = "acmi-lab/counterfactually-augmented-data@6f232a1d2a11462a30ce08fb4825b734ab30828e/NLI"
_MAX_FILE_BYTES = 1_000_000  # twice the size of the largest published file
_FILE_NAMES = {TRAIN: "train.tsv", VALIDATION: "dev.tsv", TEST: "test.tsv"}
_CHECKSUMS = {
    ORIGINAL: {
        TRAIN: "016b1657b1c0eb89e163aa194e5e2da6ca890fd6e97ee42c33de914e7e0a7ce6",
        VALIDATION: "27ef042f87b7181c79609b56734caed8fb9c09ba2627d0fe876f7248141fdff7",
        TEST: "07154b31ea7cf1bb0ac33e37bec143b928edbf2c964a73988973e5c0fe039b07",
    },
    REVISED_PREMISE: {
        TRAIN: "8d5875ce955c7f0f6a6e631c19feb2ca2cfdeb73042c8f507debcf0eb4e5947d",
        VALIDATION: "71574ca354961e571c6d7008cbe1eabcc1c1e955a926db6d11a1cb9657cf5033",
        TEST: "808f4689dcfe71da62bc9395260fe45dd6f3771f0d867783dff913cb8d2fe7aa",
    },
    REVISED_HYPOTHESIS: {
        TRAIN: "f2ce2d504263308d316b8c7cc17a101291f2aba11fcd55cf402299172508821b",
        VALIDATION: "9111cba776aa125900e8c2bae73db86540398d735cfcf7f9f15d49bb5ec20d31",
        TEST: "eff28a3c8c4a99150a81b36ad1c4840a9ea91ad0f488e514b1c143d12a4032b5",
    },
}


def published_file(kind: str, split: str) -> Download:
    """Describe the makers' file with one kind of row for one split."""
    return on_github(f"{_FOLDER}/{kind}/{_FILE_NAMES[split]}", _CHECKSUMS[kind][split])


def _is_copy_of(path: Path, download: Download) -> bool:
    """Return whether a file, once unpacked, has the download's checksum."""
    if not path.is_file():
        return False
    try:
        with open_unpacked(path, None) as (file, _):
            return hashlib.sha256(file.read(_MAX_FILE_BYTES)).hexdigest() == download.sha256
    except DataError:  # the file is damaged
        return False


@dataclass(frozen=True)
class FamilyFiles:
    """The files of a joined split. `local_files` are the user's copies of counterfactual sets."""

    split: str  # train, validation or test
    downloads: Mapping[str, Download]  # by kind of row, with the originals first
    local_files: Sequence[Path]

    def local_copy(self, kind: str) -> Path | None:
        """Return a local file with the published content, if there is one."""
        candidates = chain(self._files_named_for(kind), self.local_files)
        return next((p for p in candidates if _is_copy_of(p, self.downloads[kind])), None)

    def _files_named_for(self, kind: str) -> Iterator[Path]:
        """Yield `original_test.tsv` or `../original/test.tsv` near each local file, if it exists.

        The second is the layout of the makers' repository. Either may be compressed.
        """
        name = self.downloads[kind].name
        for folder in dict.fromkeys(path.parent for path in self.local_files):
            yield from sorted(folder.glob(f"{kind}_{name}*"))
            yield from sorted((folder.resolve().parent / kind).glob(f"{name}*"))

    @property
    def at_hand(self) -> bool:
        """Whether every file is local or cached."""
        files = self.downloads.items()
        return all(self.local_copy(kind) or file.path.is_file() for kind, file in files)

    def fetch(self) -> dict[str, Path]:
        """Return the file of each kind of row. Download a file that has no local copy."""
        return {kind: self.local_copy(kind) or self._download(kind) for kind in self.downloads}

    def _download(self, kind: str) -> Path:
        download = self.downloads[kind]
        for path in self._files_named_for(kind):
            log.warning(f"{shown(path)} is not used, since it differs from {download.urls[0]}.")
        example = (
            "    [data.counterfactual-premise]\n"
            f'    {self.split} = "{REVISED_PREMISE}_{download.name}"\n'
            f"  and keep the missing file unchanged in the same folder, as {kind}_{download.name}."
        )
        fetch_first([[download]], example)
        return download.path

    def read(self, options: ReadOptions) -> TextTable:
        """Join the files into one table, family by family, with the columns FAMILY and KIND."""
        tables = {kind: read_file(path, options) for kind, path in self.fetch().items()}
        rows = []
        for family in range(len(tables[ORIGINAL])):
            for kind, table in tables.items():
                size = ROWS_PER_FAMILY[kind]
                for row in range(family * size, (family + 1) * size):
                    # The split's name keeps families apart if a user combines splits.
                    rows.append([*table.row(row), f"{self.split}-{family}", kind])
        source = listing(table.source for table in tables.values())
        header = [*tables[ORIGINAL].columns, FAMILY, KIND]
        return from_rows(source, header, enumerate(rows, 1), "row")
