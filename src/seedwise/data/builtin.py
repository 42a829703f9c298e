"""The built-in sets. A new one is one entry in `BUILT_IN`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from seedwise.data import banking77, second_sources
from seedwise.data.cache import Download
from seedwise.data.counterfactual import (
    FAMILIES,
    KIND,
    ORIGINAL,
    REVISED_HYPOTHESIS,
    REVISED_PREMISE,
    ROWS_PER_FAMILY,
    WITH_ORIGINALS,
    published_file,
)
from seedwise.data.label_column import LETTERS, POLARITIES
from seedwise.data.second_sources import SecondSource, on_github
from seedwise.labels import ENTAILMENT, NEUTRAL, NON_ENTAILMENT, THREE_WAY, TWO_WAY
from seedwise.spec.data import DataSpec


@dataclass(frozen=True)
class Split:
    """One split of a built-in set: its download, and its published number of rows."""

    download: Download
    members: tuple[str, ...]  # the archive's files, by the ends of their paths; none if no archive
    rows: int  # rows with a label; 0 where the labels are hidden
    marked: str | None = None  # where splits share a file: the value of its last column
    # If not None, `download` has counterfactual SNLI's originals, and these files are joined to it.
    revisions: Mapping[str, Download] | None = None


@dataclass(frozen=True)
class BuiltIn:
    """A built-in set's description: its files, labels, licence and citation."""

    title: str
    labels: tuple[str, ...]
    splits: Mapping[str, Split]
    licence: str
    citation: tuple[str, ...]  # keys in report/references.toml
    credit: str  # the same works in a short form, for `seedwise data list`
    slices: tuple[str, ...] = ()
    spellings: Mapping[str, str] = field(default_factory=dict)
    id_prefix: str = ""  # in a copy without ids, a row's id is this and the row's number
    notes: tuple[str, ...] = ()
    second: SecondSource | None = None  # used if the original files cannot be downloaded
    rounds: tuple[str, ...] = ()  # each round of a split is a file, and is named `test_ROUND`
    hint: str | None = None  # printed under the set's total score
    columns: DataSpec = field(default_factory=DataSpec)  # for unusual column names
    kept: tuple[str, ...] | None = None  # if given, all other further columns are dropped
    tags: Mapping[str, str] = field(default_factory=dict)  # the separator of each column of tags
    shares_sentences: bool = False  # if so, pairs that share a sentence form a group


_Splits = dict[str, Split]
# Columns of the published files that reveal the label, or are too large to keep.
DROPPED_COLUMNS = r"^(label\d|annotator_labels|original_label|reason|SemEval_set|\w+_parse)$"


def _describe_download(url: str, sha256: str, *mirrors: str) -> Download:
    return Download(url.rpartition("/")[2].partition("?")[0], sha256, (url, *mirrors))


def _glue_splits(task: str, file: str, sha256: str, train: int, validation: int) -> _Splits:
    download = _describe_download(f"https://dl.fbaipublicfiles.com/glue/data/{file}", sha256)
    return {
        "train": Split(download, (f"{task}/train.tsv",), train),
        "validation": Split(download, (f"{task}/dev.tsv",), validation),
        "test": Split(download, (f"{task}/test.tsv",), 0),
    }


def _archive_splits(download: Download, *members: str, rows: tuple[int, int, int]) -> _Splits:
    """Describe an archive's three splits. In `members`, {} stands for train, dev or test."""
    names = {"train": "train", "validation": "dev", "test": "test"}
    return {
        split: Split(download, tuple(member.format(name) for member in members), count)
        for (split, name), count in zip(names.items(), rows, strict=True)
    }


def _chaos_nli(title: str, file: str, sha256: str, rows: int) -> BuiltIn:
    """Describe a part of ChaosNLI, from Baan et al.'s copy. The original is only on Dropbox."""
    copy = "jsbaan/calibration-on-disagreement-data@990e81cacadac5d0268160d1c02bad19d4ddb9a3"
    return BuiltIn(
        f"ChaosNLI, the {title} part",
        THREE_WAY,
        {"test": Split(on_github(f"{copy}/data/chaosNLI_v1.0/{file}", sha256), (), rows)},
        "CC BY-NC 4.0",
        ("nie2020chaos",),
        "Nie, Zhou and Bansal 2020, "
        "What Can We Learn from Collective Human Opinions on Natural Language Inference Data?",
        spellings=LETTERS,
        hint=(
            "ChaosNLI has 100 human votes per pair. `seedwise calibration` compares a model's "
            "probabilities with the votes."
        ),
        columns=DataSpec(
            premise="example.premise",
            hypothesis="example.hypothesis",
            label="majority_label",
            votes={label: f"label_count.{place}" for place, label in enumerate(THREE_WAY)},
        ),
        kept=("entropy",),
    )


def _counterfactual_snli(title: str, splits: _Splits, **facts: Any) -> BuiltIn:
    return BuiltIn(
        f"Counterfactual SNLI, {title}",
        THREE_WAY,
        splits,
        "Apache 2.0; its texts derive from SNLI, CC BY-SA 4.0",
        ("kaushik2020",),
        "Kaushik, Hovy and Lipton 2020, "
        "Learning the Difference that Makes a Difference with Counterfactually-Augmented Data",
        **facts,
    )


def _family_splits(*revised_kinds: str, ending: str = "") -> _Splits:
    """Describe the splits in which each original pair is followed by these kinds of revision."""
    rows_per_family = sum(ROWS_PER_FAMILY[kind] for kind in (ORIGINAL, *revised_kinds))
    return {
        split + ending: Split(
            published_file(ORIGINAL, split),
            (),
            families * rows_per_family,
            revisions={kind: published_file(kind, split) for kind in revised_kinds},
        )
        for split, families in FAMILIES.items()
    }


def _revised_snli(side: str, kind: str) -> BuiltIn:
    """Describe one kind of revision, both alone and with the original pairs."""
    alone = {
        split: Split(published_file(kind, split), (), families * ROWS_PER_FAMILY[kind])
        for split, families in FAMILIES.items()
    }
    splits = alone | _family_splits(kind, ending=WITH_ORIGINALS)
    return _counterfactual_snli(f"with the {side} revised", splits, shares_sentences=True)


def _monli_split(file: str, sha256: str, rows: int) -> Split:
    place = f"atticusg/MoNLI@5bf388ad669a28500c1d46dba3b7d665d62b0536/{file}"
    return Split(on_github(place, sha256), (), rows)


_SNLI = _describe_download(
    "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
    "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
    "https://archive.nyu.edu/bitstream/2451/41728/2/snli_1.0.zip",
)
_MNLI = _describe_download(
    "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
    "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
)
_SICK = _describe_download(
    "https://zenodo.org/record/2787612/files/SICK.zip?download=1",
    "da272af924399fc2de4889ed55383e38822c10d16c4a949a89d597d09a0b7912",
)
_SCITAIL = _describe_download(
    "http://data.allenai.org.s3.amazonaws.com/downloads/SciTailV1.1.zip",
    "3fccd37350a94ca280b75998568df85fc2fc62843a3198d644fcbf858e6943d5",
    "https://ai2-public-datasets.s3.amazonaws.com/scitail/SciTailV1.1.zip",
)
_DNLI = Download(
    "dialogue_nli.zip",
    "1164b0d9a0a1a6006891a6d4435a6a813464bc9b1e2f1ec5ce28c47267ad5e42",
    (
        "https://drive.usercontent.google.com/download"
        "?id=1WtbXCv3vPB5ql6w0FVDmAEMmWadbrCuG&export=download&confirm=t",
    ),
)
_HANS = "tommccoy1/hans@7299f6f657089ce06a0f98e7e81f8d0f5b7741ce"
_HANS_TRAIN = on_github(
    f"{_HANS}/heuristics_train_set.txt",
    "49245bd5fdb0b185dcbfbf48f0f16513c62ad5bc9fad0b8800dc48d6818ee5cf",
)
_HANS_TEST = on_github(
    f"{_HANS}/heuristics_evaluation_set.txt",
    "c55b62feef9913070e88f38938dc2492018c945ac81f70139346472494124e79",
)
_BREAKING = on_github(
    "BIU-NLP/Breaking_NLI@8a7658c1ce6b732f4e8af3b06560f1a13b8b18b0/breaking_nli_dataset.zip",
    "b209e8d4ab15bcd8a5fc76be1c70452e4e253a92eaccb1c66c0b1b973e445371",
)
_ANLI = _describe_download(
    "https://dl.fbaipublicfiles.com/anli/anli_v0.1.zip",
    "16ac929a7e90ecf9093deaec89cc81fe86a379265a5320a150028efe50c5cde8",
)
_MED = on_github(
    "verypluming/MED@860ba36ce95ecba9f1ebe348d3d8cf1b3cba435a/MED.tsv",
    "644d4ffc16fffabb42ab3b7b087074794cefe4c434c7f852b998f209f295d74a",
)
_BANKING = "PolyAI-LDN/task-specific-datasets@57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
_BANKING_TRAIN = on_github(
    f"{_BANKING}/train.csv", "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b"
)
_BANKING_TEST = on_github(
    f"{_BANKING}/test.csv", "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d"
)
_GLUE = "Wang et al. 2019, GLUE"
_UNSTATED = "none stated"

BUILT_IN: dict[str, BuiltIn] = {
    "snli": BuiltIn(
        "SNLI",
        THREE_WAY,
        _archive_splits(_SNLI, "snli_1.0_{}.jsonl", rows=(549_367, 9_842, 9_824)),
        "CC BY-SA 4.0",
        ("bowman2015",),
        "Bowman, Angeli, Potts and Manning 2015, "
        "A large annotated corpus for learning natural language inference",
        second=second_sources.SNLI,
    ),
    "mnli": BuiltIn(
        "MultiNLI",
        THREE_WAY,
        {
            "train": Split(_MNLI, ("multinli_1.0_train.jsonl",), 392_702),
            "matched": Split(_MNLI, ("multinli_1.0_dev_matched.jsonl",), 9_815),
            "mismatched": Split(_MNLI, ("multinli_1.0_dev_mismatched.jsonl",), 9_832),
        },
        "mostly the OANC licence; some fiction CC BY 3.0 or CC BY-SA 3.0",
        ("williams2018",),
        "Williams, Nangia and Bowman 2018, "
        "A Broad-Coverage Challenge Corpus for Sentence Understanding through Inference",
        slices=("genre",),
        second=second_sources.MNLI,
    ),
    "sick": BuiltIn(
        "SICK",
        THREE_WAY,
        {
            "train": Split(_SICK, ("SICK.txt",), 4_439, "TRAIN"),
            "validation": Split(_SICK, ("SICK.txt",), 495, "TRIAL"),
            "test": Split(_SICK, ("SICK.txt",), 4_906, "TEST"),
        },
        "CC BY-NC-SA 3.0",
        ("marelli2014",),
        "Marelli et al. 2014, "
        "A SICK cure for the evaluation of compositional distributional semantic models",
        second=second_sources.SICK,
    ),
    "scitail": BuiltIn(
        "SciTail",
        TWO_WAY,
        # The archive's TSV files lose rows to quoting; these are JSON Lines despite their names.
        _archive_splits(_SCITAIL, "snli_format/scitail_1.0_{}.txt", rows=(23_596, 1_304, 2_126)),
        "commonly cited as Apache 2.0",
        ("khot2018",),
        "Khot, Sabharwal and Clark 2018, "
        "SciTail: A Textual Entailment Dataset from Science Question Answering",
        spellings={NEUTRAL: NON_ENTAILMENT},
    ),
    "dnli": BuiltIn(
        "Dialogue NLI",
        THREE_WAY,
        _archive_splits(_DNLI, "dialogue_nli/dialogue_nli_{}.jsonl", rows=(310_110, 16_500, 16_500))
        | {"verified": Split(_DNLI, ("dialogue_nli/dialogue_nli_verified_test.jsonl",), 12_376)},
        _UNSTATED,
        ("welleck2019",),
        "Welleck, Weston, Szlam and Cho 2019, Dialogue Natural Language Inference",
        slices=("dtype",),
        spellings=POLARITIES,
        second=second_sources.DNLI,
    ),
    "rte": BuiltIn(
        "RTE",
        TWO_WAY,
        _glue_splits(
            "RTE",
            "RTE.zip",
            "6bf86de103ecd335f3441bd43574d23fef87ecc695977a63b82d5efb206556ee",
            train=2_490,
            validation=277,
        ),
        _UNSTATED,
        ("dagan2006", "barhaim2006", "giampiccolo2007", "bentivogli2009", "wang2019"),
        "Dagan et al. 2006, Bar-Haim et al. 2006, Giampiccolo et al. 2007 and Bentivogli et al. "
        f"2009, the Recognising Textual Entailment challenges; {_GLUE}",
        second=second_sources.RTE,
    ),
    "qnli": BuiltIn(
        "QNLI",
        TWO_WAY,
        _glue_splits(
            "QNLI",
            "QNLIv2.zip",
            "e634e78627a29adaecd4f955359b22bf5e70f2cbd93b493f2d624138a0c0e5f5",
            train=104_743,
            validation=5_463,
        ),
        "commonly cited as CC BY-SA 4.0, through SQuAD",
        ("rajpurkar2016", "wang2019"),
        f"Rajpurkar et al. 2016, SQuAD; {_GLUE}",
        notes=("In QNLI the question is the first text and the sentence the second, as in GLUE.",),
        second=second_sources.QNLI,
    ),
    "wnli": BuiltIn(
        "WNLI",
        TWO_WAY,
        _glue_splits(
            "WNLI",
            "WNLI.zip",
            "ae0e8e4d16f4d46d4a0a566ec7ecceccfd3fbfaa4a7a4b4e02848c0f2561ac46",
            train=635,
            validation=71,
        ),
        _UNSTATED,
        ("levesque2012", "wang2019"),
        f"Levesque, Davis and Morgenstern 2012, The Winograd Schema Challenge; {_GLUE}",
        spellings={"0": NON_ENTAILMENT, "1": ENTAILMENT},
        second=second_sources.WNLI,
    ),
    "hans": BuiltIn(
        "HANS",
        TWO_WAY,
        {"train": Split(_HANS_TRAIN, (), 30_000), "test": Split(_HANS_TEST, (), 30_000)},
        "MIT",
        ("mccoy2019",),
        "McCoy, Pavlick and Linzen 2019, Right for the Wrong Reasons",
        slices=("heuristic", "subcase", "template"),
        id_prefix="ex",
        hint=(
            "The total on HANS hides the differences between its six groups of examples. `seedwise "
            "hans` shows each group."
        ),
    ),
    "breaking-nli": BuiltIn(
        "Breaking NLI",
        THREE_WAY,
        {"test": Split(_BREAKING, ("data/dataset.jsonl",), 8_193)},
        "CC BY-SA 4.0",
        ("glockner2018",),
        "Glockner, Shwartz and Goldberg 2018, "
        "Breaking NLI Systems with Sentences that Require Simple Lexical Inferences",
        slices=("category",),
    ),
    "anli": BuiltIn(
        "Adversarial NLI",
        THREE_WAY,
        _archive_splits(
            _ANLI, "R1/{}.jsonl", "R2/{}.jsonl", "R3/{}.jsonl", rows=(162_865, 3_200, 3_200)
        ),
        "CC BY-NC 4.0",
        ("nie2020",),
        "Nie et al. 2020, Adversarial NLI: A New Benchmark for Natural Language Understanding",
        slices=("round",),
        spellings=LETTERS,
        rounds=("r1", "r2", "r3"),
        second=second_sources.ANLI,
    ),
    "chaosnli-snli": _chaos_nli(
        "SNLI",
        "chaosNLI_snli.jsonl",
        "99f9015ddda7d85f66a087452bc30d53974314fe27e7d589e2f41ad44bd509c1",
        rows=1_514,
    ),
    "chaosnli-mnli": _chaos_nli(
        "MultiNLI",
        "chaosNLI_mnli_m.jsonl",
        "8eb49b589488e7b1a9ec95fb8a864bd50f0509b4f808eed0aed3f8167617664d",
        rows=1_599,
    ),
    "med": BuiltIn(
        "Monotonicity Entailment Dataset",
        TWO_WAY,
        {"test": Split(_MED, (), 5_382)},
        "CC BY-SA 4.0",
        ("yanaka2019",),
        "Yanaka et al. 2019, Can Neural Networks Understand Monotonicity Reasoning?",
        slices=("genre",),
        spellings={NEUTRAL: NON_ENTAILMENT},
        hint=(
            "The total on MED mixes upward and downward inferences. Add `--by genre` to see each "
            "kind."
        ),
        kept=("genre",),
        tags={"genre": ":"},
        shares_sentences=True,
    ),
    "monli": BuiltIn(
        "MoNLI",
        TWO_WAY,
        {
            "train": _monli_split(
                "nmonli_train.jsonl",
                "c6fd6766fd21d6fb89337ddd821bd39f0c7a6004b141f89aca4f8c2bf9d27fe5",
                rows=1_002,
            ),
            "test": _monli_split(
                "nmonli_test.jsonl",
                "f7bdb98d2e16b19aaa436b4d2165afab2420a776ed6f19f6ed12f14448be8ff3",
                rows=200,
            ),
            "positive": _monli_split(
                "pmonli.jsonl",
                "a5b5d8e1c683c874ed3d68c0fffb74ba37010db4f2bcf0983f0d1a60e2faf72f",
                rows=1_476,
            ),
        },
        _UNSTATED,
        ("geiger2020",),
        "Geiger, Richardson and Potts 2020, Neural Natural Language Inference Models Partially "
        "Embed Theories of Lexical Entailment and Negation",
        spellings={NEUTRAL: NON_ENTAILMENT},
        hint=(
            "MoNLI's test pairs are variations of only six sentences, so intervals are wide. For "
            "intervals that hold only for those sentences, give `--cluster row`."
        ),
        kept=(),  # the sign of `depth` is the label
        shares_sentences=True,
    ),
    "counterfactual-snli": _counterfactual_snli(
        "in families of an original pair and its four revisions",
        _family_splits(REVISED_PREMISE, REVISED_HYPOTHESIS),
        slices=(KIND,),
    ),
    "counterfactual-original": _counterfactual_snli("the original pairs alone", _family_splits()),
    "counterfactual-premise": _revised_snli("premise", REVISED_PREMISE),
    "counterfactual-hypothesis": _revised_snli("hypothesis", REVISED_HYPOTHESIS),
    "banking77": BuiltIn(
        "BANKING77",
        banking77.INTENTS,
        {"train": Split(_BANKING_TRAIN, (), 10_003), "test": Split(_BANKING_TEST, (), 3_080)},
        "CC BY 4.0",
        ("casanueva2020",),
        "Casanueva et al. 2020, Efficient Intent Detection with Dual Sentence Encoders",
    ),
}
