"""Downloads the Hub models of CI's tests, so that no test keeps a core waiting for one.

A test whose model is not listed here downloads the model itself.
"""

from pathlib import Path

from seedwise.models.hub import checkpoints

MODELS = [  # in the order in which `make test-ci` needs them
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google/bert_uncased_L-2_H-128_A-2",
    "cross-encoder/nli-MiniLM2-L6-H768",
    "google/flan-t5-small",
    "FacebookAI/roberta-base",
    "cross-encoder/nli-deberta-v3-xsmall",
    "distilbert/distilbert-base-uncased",
    "answerdotai/ModernBERT-base",
    "albert/albert-base-v2",
]

if __name__ == "__main__":
    for name in MODELS:
        checkpoints.find(name, None, Path())
