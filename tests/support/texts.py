"""Small sets of single texts, for the tests of labels, splits and formats."""

import json

import pandas as pd
import pyarrow as pa
from support.data import INPUTS

SETS = INPUTS / "sets"


def labelled_texts(labels, **columns):
    """Distinct single texts with these labels."""
    texts = [f"message number {i}" for i in range(len(labels))]
    return pd.DataFrame({"text": texts, "label": labels, **columns})


def with_class_label(frame, names, column="label"):
    """An Arrow table whose label numbers have names, as Hugging Face stores them."""
    features = {column: {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(metadata)
