"""A small whole study that needs no data set."""

import logging
from pathlib import Path

from seedwise.api.install import require_torch
from seedwise.api.run import run
from seedwise.api.study import Study
from seedwise.data.generated import generate
from seedwise.store.outside import require_inside
from seedwise.store.own_files import write_all

logger = logging.getLogger(__name__)

_STUDY = """\
title = "seedwise demo, on generated pairs"
seeds = 5
train = ["generated"]
evaluate = ["challenge"]

[models.bert]
pretrained = "google/bert_uncased_L-2_H-128_A-2"
learning_rate = 5e-4
epochs = 3

[models.dam]
architecture = "dam"
embedding_size = 50
hidden_size = 64
learning_rate = 2e-3
dropout = 0.1
epochs = 4

[data.generated]
train = "train.csv"
validation = "validation.csv"
test = "test.csv"

[data.challenge]
test = "challenge.csv"
"""


def demo(out: str | Path = "results/demo", *, progress: bool = True) -> Study:
    """Fine-tune a small BERT and train a DAM on generated pairs, with five seeds each.

    Returns the `Study`. The pairs and the study file are in `out/demo`.

    Args:
        progress: Show progress bars.

    >>> seedwise.demo().scores()  # doctest: +SKIP
    """
    require_torch("demo")
    logger.info(
        "The demo's pairs are generated from sentence patterns; the training is real. "
        "The small BERT (18 MB) is downloaded once."
    )
    home = Path(out).expanduser() / "demo"
    texts = {f"{name}.csv": frame.to_csv(index=False) for name, frame in generate().items()}
    contents = {name: text.encode() for name, text in (texts | {"demo.toml": _STUDY}).items()}
    require_inside(home.parent, [home])
    write_all(home, contents, "Give another --out, or run your own copy with `seedwise run`.")
    return run(home / "demo.toml", out, progress=progress)
