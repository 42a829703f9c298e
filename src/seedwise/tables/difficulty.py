"""Do length and word similarity explain which examples the seeds get right?"""

from functools import partial

import numpy as np

from seedwise.analysis import correlation, similarity
from seedwise.data.pairs import as_pairs
from seedwise.results import fields
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import NUMBER, SHARE, TEXT, Field
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import StudyView
from seedwise.store.set_info import SetInfo
from seedwise.store.textless import TOKENS
from seedwise.wording import count

FIELDS = [
    *fields.RESULT,
    Field(
        "feature", "Feature", TEXT, "`length`, or with `--vectors` also the two texts' `similarity`"
    ),
    Field("subset", "Among", TEXT, "`all` examples, or those that are `not always right`"),
    fields.SEEDS.hidden,
    fields.EXAMPLES.shown_if(True).meaning_here("The number of examples in the correlation"),
    Field(
        "r",
        "r",
        NUMBER,
        "Pearson's correlation of the feature with the share of runs that are right",
    ),
    Field("r_squared", "R² (%)", SHARE, "The square of `r`"),
]


def difficulty(query: Query, vectors: str | None = None) -> Table:
    """Correlate each feature of an example with the share of seeds that get it right."""
    table = TableBuilder(query, FIELDS)
    has_pairs = False
    for keys, part, notes in table.parts():
        load = partial(_text_features, query.view, part.info, vectors)
        features = query.view.memoize(("features", part.info.snapshot, vectors), load)
        right = part.correct.sum(0).astype(np.float64)
        subsets = {"all": np.ones(part.examples, bool), "not always right": right < part.seeds}
        has_pairs |= not part.info.single
        has_similarity = vectors and not part.info.single
        for feature in ("length", "similarity") if has_similarity else ("length",):
            values = getattr(features, feature)[part.rows]
            for subset, chosen in subsets.items():
                kept = chosen & np.isfinite(values)
                r = correlation.pearson(values[kept], right[kept]).value
                reasons = []
                if np.isnan(r) and not part.empty:
                    reasons.append(
                        "Undefined: r needs at least three examples, and both the feature and the "
                        "difficulty must vary."
                    )
                if unknown := int((chosen & ~kept).sum()):
                    reasons.append(f"Leaves out {count(unknown, 'pair')} without word vectors.")
                record: Record = {"feature": feature, "subset": subset, "examples": int(kept.sum())}
                table.add_result(
                    part, record | {"r": r, "r_squared": r**2}, keys, [*reasons, *notes]
                )
    if has_pairs and not vectors:
        table.note("For similarity too, add --vectors en_core_web_lg (spaCy) or a GloVe file.")
    return table.build()


def _text_features(view: StudyView, info: SetInfo, vectors: str | None) -> similarity.Features:
    if not (info.has_text or vectors):
        return similarity.Features(np.asarray(view.derived(info, TOKENS)), np.empty(0))
    texts = as_pairs(view.rows(info)).fillna("")
    return similarity.features(texts["premise"].tolist(), texts["hypothesis"].tolist(), vectors)
