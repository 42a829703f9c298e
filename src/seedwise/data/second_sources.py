"""Where a built-in set comes from when its original files cannot be downloaded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from seedwise.data.cache import Download
from seedwise.labels import ENTAILMENT, NON_ENTAILMENT, THREE_WAY, TWO_WAY

_SPLIT_NAMES = {  # the Hub's name for a split, and seedwise's
    "dev": "validation",
    "validation_matched": "matched",
    "validation_mismatched": "mismatched",
    "verified_test": "verified",
}


@dataclass(frozen=True)
class SecondSource:
    """A fallback copy of a set, whose rows may differ from the original's. Results show `note`."""

    files: Mapping[str, tuple[Download, ...]]  # by split; several where a split has rounds
    note: str
    spellings: Mapping[str, str] = field(default_factory=dict)
    rows: Mapping[str, int] = field(default_factory=dict)  # sizes that identify a local copy of it

    @property
    def downloads(self) -> list[Download]:
        return [download for files in self.files.values() for download in files]


def on_github(place: str, sha256: str) -> Download:
    """Describe the file OWNER/REPOSITORY@COMMIT/PATH, with jsDelivr as its mirror."""
    raw = f"https://raw.githubusercontent.com/{place.replace('@', '/', 1)}"
    return Download(place.rpartition("/")[2], sha256, (raw, f"https://cdn.jsdelivr.net/gh/{place}"))


def _on_hub(
    folder: str, labels: Sequence[str], checksums: Mapping[str, str], difference: str = ""
) -> SecondSource:
    """Describe a copy on the Hugging Face Hub, in the folder OWNER/REPOSITORY@COMMIT/PATH.

    `labels` says what 0, 1 and 2 mean there. The keys of `checksums` are the Parquet files' stems.
    """
    files: dict[str, tuple[Download, ...]] = {}
    for stem, sha256 in checksums.items():
        name = f"{stem}-00000-of-00001.parquet"
        url = f"https://huggingface.co/datasets/{folder.replace('@', '/resolve/', 1)}/{name}"
        hub_split = re.sub(r"_r\d$", "", stem)  # without ANLI's round
        split = _SPLIT_NAMES.get(hub_split, hub_split)
        files[split] = (*files.get(split, ()), Download(name, sha256, (url,)))
    note = f"This is the Hugging Face copy {folder.partition('@')[0]}{difference}."
    return SecondSource(files, note, {str(number): name for number, name in enumerate(labels)})


_SEMEVAL = "brmson/dataset-sts@11bb9cf92419821f3bf907e9bd22291bed84d990/data/sts/sick2014"
_SEMEVAL_TEST = "brmson/dataset-sts@79df0eda2e65a7e65751527cf7c938d7a5983a79/sick2014"
_SICK_TRAIN = on_github(
    f"{_SEMEVAL}/SICK_train.txt", "266cf8047149bd1d68138dd30439f3122bff30069740ac6705bb6197d9f1b48e"
)
_SICK_TRIAL = on_github(
    f"{_SEMEVAL}/SICK_trial.txt", "5a88cfb62f8c6bd2a3cce0f2421ba2cb8c2be5ab4a800f6f01e2c64aafb7db56"
)
_SICK_TEST = on_github(
    f"{_SEMEVAL_TEST}/SICK_test_annotated.txt",
    "2b8aa806658d6fc23c6824c83776c2d4fee7556000817b5ec0f982861413b7d0",
)
SICK = SecondSource(
    {"train": (_SICK_TRAIN,), "validation": (_SICK_TRIAL,), "test": (_SICK_TEST,)},
    "This is the SemEval-2014 version of SICK, with 9,927 pairs. The original has 9,840, so check "
    "which version a published score used.",
    rows={"train": 4_500, "validation": 500, "test": 4_927},
)
SNLI = _on_hub(
    "stanfordnlp/snli@cdb5c3d5eed6ead6e5a341c8e56e669bb666725b/plain_text",
    THREE_WAY,
    {
        "train": "ef9a7b25d97390a62aeda7abe26aec8640600f50b818eaeb9107097d60ac6620",
        "validation": "00f5ed8deaed007fef3022f0215b287efbab815b1bb31ac3f3ff4f4129d41ffe",
        "test": "4696deda851c4d2385f26b58f2e13f9ed9f08ea7b42a3f4c2b97a9d08448878c",
    },
    ", which has no pairID column",
)
MNLI = _on_hub(
    "nyu-mll/multi_nli@da70db2af9d09693783c3320c4249840212ee221/data",
    THREE_WAY,
    {
        "train": "1c1de03640b168e410aabfca19e7cc2f3dfcd7f0e126e935674e56fb102c4529",
        "validation_matched": "350c26950b55f460b50d36c76aef87d64b49c78812d7abf7bf97e5fede10f186",
        "validation_mismatched": "6b0e1231cebedd255000a7d1732af37ad0500902239db625e231ed77c0c8f2f8",
    },
    ", which drops the pairs with no label. Its row numbers therefore differ from those of the "
    "original file",
)
DNLI = _on_hub(
    "pietrolesci/dialogue_nli@dc239de1a2558ff4909ebacb98ed0c0dd4238066/data",
    THREE_WAY,
    {
        "train": "ecc0daec642a44a3698cfa45871c0b077b66d145c7ee7db8d924892ff5435697",
        "dev": "0a04c42bea48911795c5e6399a8aea83fb5cfb9d420b897d2e1f4cdf1f8c43cb",
        "test": "6fdc556619f0aa50d945f3e31d3bcfeaac77369f7bb3d3452a798772caa395f0",
        "verified_test": "053d5fb62f1c9856c256d20f974cde1c9530dde990d8f7e62833fb7d70ae0c9e",
    },
    ", which was made by a third party and not by the set's authors",
)
ANLI = _on_hub(
    "facebook/anli@8e4813d81f46d313dac7892e1c28076917cfcdf9/plain_text",
    THREE_WAY,
    {
        "train_r1": "de2d038ae67f1fb1872073490b9e7685e9114d5f278ddd4631905fe0a4ecbcff",
        "train_r2": "209f4a15bf77224c62ffbde5f150fda928a7e2f5175366f4cacc3c7588aab13d",
        "train_r3": "c1d3f614d673888ac56b9ab62324e21583c98a11c4fef84e938d0f8fc414b29a",
        "dev_r1": "72e27463177b4363be80f1fc6ccdaab44ddaeb65db58c2280f94690e15468334",
        "dev_r2": "43e4673665decf0b0e8487e55f98285423cb356b985e206fe5998defae2e38fa",
        "dev_r3": "61775ec09351f6011ce4dc9ea313f457bba6e11d7665d34d95c111665023a83e",
        "test_r1": "c4a3d304c4671941d6bad5a07632a79713c5a1be485ccf75b81b6df93f61045e",
        "test_r2": "df5daccdd5623cfcaa34be0100721783485f4181a42796b1d0ac0cd7601e7acb",
        "test_r3": "3232c4217979da00b2cd6ed97d099a8a8edf04530193ea52e3c8d69190de92a2",
    },
)
_GLUE = "nyu-mll/glue@bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c"
RTE = _on_hub(
    f"{_GLUE}/rte",
    TWO_WAY,
    {
        "train": "a6252ab17015d718f6de1effe0980f7b158df63e3d16207cd8bd396b608e5147",
        "validation": "fb2aa2e04f551133ba663617a15ae133dc22b0f6a969bc0629b5ea6003ee9cf8",
        "test": "3f44aadbfb8bbb7a64ba0674bd26ff77b66e88fdf7a6d64255a5ba6ae9057383",
    },
)
QNLI = _on_hub(
    f"{_GLUE}/qnli",
    TWO_WAY,
    {
        "train": "ebc7cb70a5bbde0b0336c3d51f31bb4df4673e908e8874b090b52169b1365c6c",
        "validation": "e69311b81dc65589286091d9905a27617a90436dd215c7a59832fa8f4f336169",
        "test": "f39520cd07925c9784e4a7f1f7aed8f17f136039b8498f7ad07c7bf13d65ba83",
    },
)
WNLI = _on_hub(
    f"{_GLUE}/wnli",
    (NON_ENTAILMENT, ENTAILMENT),
    {
        "train": "40f4c0c60db68addeda8e9cbe25e6344cd99d5bbb80125535994a9a3141ee0a9",
        "validation": "880037e45e03df868d5799ca21dc03f3a6378f0adf3c01c7bfc46b94fa61f1cb",
        "test": "766d3754c46a80f3275cb81a32ee6b7b49176fa8c1ef85ea92a4a3676510b902",
    },
)
