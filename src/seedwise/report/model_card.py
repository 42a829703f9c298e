"""The README of an exported model."""

import json
from dataclasses import replace

import pandas as pd

from seedwise.render.formats import as_markdown, markdown_text
from seedwise.spec.recipe import STRATEGIES
from seedwise.store.records import Entry, RunRecord
from seedwise.tables.table import Table
from seedwise.wording import printable

_SCORES = [
    "on",
    "scoring",
    "metric",
    "positive",
    "seeds",
    "examples",
    "mean",
    "sd",
    "ci_low",
    "ci_high",
]


def model_card(entry: Entry, record: RunRecord, reason: str, scores: Table) -> str:
    settings = {key: value for key, value in record.settings.items() if value not in (None, [])}
    strategy = STRATEGIES[settings.get("truncate", "longest")]
    premise = "" if settings.get("hypothesis_only") else "The baker sold every loaf."
    about = pd.DataFrame(
        [
            ("name", entry.model),
            ("trained on", entry.train or "not stated"),
            ("labels", ", ".join(record.labels)),
            ("run", entry.run),
            *((key, json.dumps(value, ensure_ascii=False)) for key, value in settings.items()),
            *record.versions.items(),
        ],
        columns=["key", "value"],
    )
    return f"""---
library_name: transformers
pipeline_tag: text-classification
---

# A sentence-pair classifier from a seedwise study

{markdown_text(printable(reason))}

## Use

```python
from transformers import pipeline

classify = pipeline("text-classification", model="PATH_TO_THIS_FOLDER")
classify({{"text": "{premise}", "text_pair": "Some bread was sold."}}, truncation="{strategy}")
```

`text` is the premise and `text_pair` the hypothesis. Pass `truncation` as shown: the tokenizer then
cuts pairs to {settings["max_length"]} tokens, as the study did.

## Scores over all seeds

These describe the recipe, with 95% intervals for both seed and example noise. Report them, not this
one seed's score.

{as_markdown(replace(scores, shown=[name for name in _SCORES if name in scores.frame]))}
## Recipe

{as_markdown(Table(about))}"""
