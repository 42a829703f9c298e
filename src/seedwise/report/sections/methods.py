"""A methods text to paste into a paper, with its references."""

import re
from collections.abc import Iterator

from seedwise.data.pairs import unit_of
from seedwise.metrics import ACCURACY
from seedwise.render import numbers
from seedwise.report.blocks import Section, Special
from seedwise.report.context import Context
from seedwise.store.records import RunRecord, SetInfo, TrainingInfo
from seedwise.tables import looks, settle
from seedwise.tables.caveats import Kind, merged
from seedwise.tables.looks import Look
from seedwise.tables.view import Group
from seedwise.wording import count, listing

_MOST_RECIPES = 6
_OPTIMISERS = {"adamw": "AdamW", "adam": "Adam", "adagrad": "AdaGrad"}
# `_data` gives these sizes beside each set, and the other cautions concern only the report.
_TOLD = (Kind.TRAINED_ON_PART, Kind.SCORED_ON_PART, Kind.OTHER_CAUTION)
_SOURCES = {
    "Fleiss 1971": "Measuring nominal scale agreement among many raters. "
    "Psychological Bulletin 76(5)",
    "Geirhos, Meding and Wichmann 2020": "Beyond accuracy: quantifying trial-by-trial behaviour "
    "of CNNs and humans by measuring error consistency. NeurIPS 33",
    "Guo, Pleiss, Sun and Weinberger 2017": "On calibration of modern neural networks. ICML 34",
    "Holm 1979": "A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6(2)",
    "Satterthwaite 1946": "An approximate distribution of estimates of variance components. "
    "Biometrics Bulletin 2(6)",
    "Wilson 1927": "Probable inference, the law of succession, and statistical inference. "
    "Journal of the American Statistical Association 22(158)",
    "Diender 2023": "Random Seed Influence on Language Model Generalizability. "
    "Master's thesis, Vrije Universiteit Amsterdam",
}


class _Citing:
    def __init__(self) -> None:
        self.references: dict[str, None] = {}

    def method(self, name: str) -> str:
        self.references[f"{name}, {_SOURCES[name]}."] = None
        return f"({name})"

    def data(self, citation: str | None) -> str:
        """A set's citation is "Authors year, Title", or several parted by semicolons."""
        short = []
        for part in filter(None, (part.strip() for part in (citation or "").split(";"))):
            self.references[part.rstrip(".") + "."] = None
            authors = re.match(r".*\b(19|20)\d\d(?=, )", part)
            short.append(authors[0] if authors else part)
        return "".join(f"; {each}" for each in short)


def section(study: Context, shown: set[str]) -> Section | None:
    """`shown` names the other sections, whose methods are the only ones described."""
    if not study.scores:
        return None
    cite = _Citing()
    paragraphs = [_models(study), _data(study, cite), _statistics(study, shown, cite)]
    if limits := [c.statement for c in merged(study.caveats) if c.kind not in _TOLD]:
        paragraphs.append(" ".join(["These results have limits.", *limits]))
    values = {"paragraphs": paragraphs, "references": sorted(cite.references)}
    intro = "Written from the study's records. Add your own references for the models."
    return Section("methods", "Methods", [intro, Special("methods", values)])


def _models(study: Context) -> str:
    groups = [group for group in study.groups if study.records(group)]
    if len(groups) <= _MOST_RECIPES:
        sentences = [_model(study, group) for group in groups]
    else:
        runs = sorted({len(group.entries) for group in groups})
        each = count(runs[0], "run") if len(runs) == 1 else f"{runs[0]} to {runs[-1]} runs"
        models = listing(dict.fromkeys(group.first.model for group in groups), most=100)
        sentences = [
            f"We studied {models}, with {each} for each model and training set. "
            "The table of recipes gives each one's origin and settings."
        ]
        if any(group.first.chosen for group in groups):
            sentences.append("Searches and early stopping chose on validation data.")
    trained = [r for g in groups if g.first.origin == "trained" for r in study.records(g)]
    if trained := [record for record in trained if record.machines]:
        machines = (f"{m.hardware} ({m.precision})" for record in trained for m in record.machines)
        sentences.append(
            "A seed fixes the new weights, the data order and dropout. Training ran on "
            f"{listing(dict.fromkeys(machines))}, with {_versions(trained)}."
        )
    if windowed := dict.fromkeys(group.first.model for group in groups if group.first.windows):
        sentences.append(
            f"For {listing(windowed)}, a premise beyond the length limit was scored sentence "
            "by sentence and in windows that overlap by about half, each with the hypothesis. The "
            "one with the highest probability of entailment gave the answer."
        )
    sentences += _scoring([r for g in groups if g.is_prompted for r in study.records(g)])
    return " ".join(sentences)


def _model(study: Context, group: Group) -> str:
    entry, record = group.first, study.records(group)[0]
    runs, train = count(len(group.entries), "run"), entry.train
    if entry.origin == "imported":
        trained = f" trained on {train}" if train else ""
        source = f"a fixed model{trained}" if group.fixed else f"{runs}{trained}"
        return f"For {entry.model}, we used the stored predictions of {source}."
    if record.export:
        return f"For {entry.model}, we scored {record.source} in ONNX Runtime, one row at a time."
    if entry.origin == "checkpoint":
        source = record.source or entry.model
        return f"For {entry.model}, we evaluated the checkpoint {source} as it is."
    settings, kind = record.settings, record.architecture
    if group.is_prompted:
        return _prompted(group, record)
    if kind and not kind.trains:
        return f"For {entry.model}, we used {kind.description} in {train}."
    what = f"trained {kind.description if kind else 'a model'}"
    if settings.get("pretrained"):
        what = f"fine-tuned {settings['pretrained']}"
    size = f" ({numbers.size(record.parameters)} parameters)" if record.parameters else ""
    seeds = count(len(group.entries), "seed")
    where = f" on {train}" if train else ""
    text = f"For {entry.model}, we {what}{size}{where} with {seeds}{_recipe(record)}."
    if entry.searched:
        tried = {
            other.trial
            for other in study.entries
            if (other.role, other.model, other.train) == ("trial", entry.model, train)
        }
        text += f" A search of {count(len(tried), 'trial')} on validation data chose"
        text += f" the {listing(key.replace('_', ' ') for key in entry.searched)};"
        text += " the reported runs use other seeds."
    return text


def _prompted(group: Group, record: RunRecord) -> str:
    entry, settings = group.first, record.settings
    size = f" ({numbers.size(record.parameters)} parameters)" if record.parameters else ""
    prompts = count(len({each.prompt for each in group.entries}), "prompt")
    shots = "no examples"
    if settings.get("shots"):
        draws = count(len({each.seed for each in group.entries}), "draw")
        shots = f"{draws} of {count(settings['shots'], 'example')} from {entry.train}"
        shots += ", balanced by class and the same for every row"
    how = "in chat turns" if settings.get("chat") else "as plain text"
    return (
        f"For {entry.model}, we prompted {record.source}{size} {how}, with {prompts} and {shots}."
    )


def _scoring(records: list[RunRecord]) -> Iterator[str]:
    """How prompted models' answers were read."""
    if local := [record for record in records if record.machines]:
        machines = (f"{m.hardware} ({m.precision})" for record in local for m in record.machines)
        yield (
            "A local language model's answer is the one with the highest summed log-probability, "
            f"computed on {listing(dict.fromkeys(machines))}, with {_versions(local)}."
        )
    if len(local) < len(records):
        yield (
            "An endpoint was asked at temperature 0. Its answer is the likeliest by the first "
            "token's log-probabilities; if those were lacking or that token was no answer, an "
            "answer that the text named came first. A reply that gave none counts as wrong."
        )
    if records:
        yield "A language model may have seen the evaluated sets in its training."


def _versions(records: list[RunRecord]) -> str:
    return listing(
        f"{name} {listing(found, 'or')}"
        for name in ("seedwise", "torch", "transformers")
        if (found := sorted({r.versions[name] for r in records if name in r.versions}))
    )


def _recipe(record: RunRecord) -> str:
    settings = record.settings
    if "learning_rate" not in settings:
        return ""
    get = settings.get
    epochs = f"{settings['epochs']:g} epoch{'s' if settings['epochs'] != 1 else ''}"
    length = count(settings["steps"], "step") if get("steps") else epochs
    warm = f"{settings['warmup'] * 100:g}% of steps" if get("warmup") else ""
    if get("warmup_steps") is not None:
        warm = count(settings["warmup_steps"], "step") if get("warmup_steps") else ""
    schedule = [f"warm-up over {warm}"] if warm else []
    if get("schedule") == "linear":
        schedule.append("linear decay")
    rate = f"{settings['learning_rate']:g}" + (f" ({', '.join(schedule)})" if schedule else "")
    optional = {
        f"weight decay {get('weight_decay')}": get("weight_decay"),
        f"dropout {get('dropout')}": get("dropout") is not None,
        f"word vectors from {get('vectors')}": get("vectors"),
        f"label smoothing {get('label_smoothing')}": get("label_smoothing"),
        "balanced class weights": get("class_weights") == "balanced",
        f"rows weighted by {get('row_weights')}": get("row_weights"),
        f"the loss {get('loss')}": get("loss"),
        f"further rows from {listing(get('extra_train') or ())}": get("extra_train"),
        "intra-sentence attention": get("intra_attention"),
        "the premise hidden": get("hypothesis_only"),
    }
    unit = "tokens a pair" if get("pretrained") else "words a sentence"
    if record.reads(single=True):
        unit = f"{'tokens' if get('pretrained') else 'words'} a text"
    parts = [
        f"{_OPTIMISERS[settings['optimizer']]} at a learning rate of {rate}",
        f"batches of {settings['batch_size'] * settings['gradient_accumulation']}",
        *(phrase for phrase, applies in optional.items() if applies),
        f"at most {settings['max_length']} {unit}",
    ]
    text = f", after training on {settings['after']}" if get("after") else ""
    text += f", for {'up to ' if get('patience') else ''}{length}, using {listing(parts)}"
    kept = get("keep_best") or get("patience")
    return text + ("; we kept the weights that were best on validation" if kept else "")


def _data(study: Context, cite: _Citing) -> str:
    def size(rows: int, info: SetInfo | TrainingInfo) -> str:
        whole, unit = info.official_rows or 0, unit_of(info.single)
        return f"{rows:,} of {count(whole, unit)}" if rows < whole else count(rows, unit)

    used = {group.first.train for group in study.groups if group.first.origin == "trained"}
    training = {name: info for name, info in study.catalog.training.items() if name in used}
    trained = [
        f"{name} ({size(info.rows, info)}{cite.data(info.citation)})"
        for name, info in training.items()
    ]
    scored = {row["on"]: study.sets[row["on"]] for row in study.scores}
    tested = [
        f"{on} ({size(info.labelled, info)}{cite.data(info.citation)})"
        for on, info in scored.items()
    ]
    sentences = [f"Training data came from {listing(trained, most=100)}."] if trained else []
    sentences.append(f"We evaluated on {listing(tested, most=100)}.")
    if any(row["scoring"] == "two-way" for row in study.scores):
        sentences.append(
            "Where a model or a set has two labels, we took the model's top answer and then merged "
            "neutral and contradiction into non-entailment."
        )
    return " ".join(sentences)


def _dependence(group: Group) -> str | None:
    factors = [entry.factor for entry in group.entries if entry.factor]
    if len({factor.level for factor in factors}) < 2:
        return None
    if group.is_prompted and factors[0].crossed:
        return f"For {group.name}, the prompt and the draw of examples are crossed random factors."
    if group.is_prompted:
        return f"For {group.name}, the prompt is a random factor, in the seed's place."
    if factors[0].crossed:
        return f"For {group.name}, {factors[0].name} and seed are crossed random factors."
    return f"For {group.name}, runs that share a {factors[0].name} are one draw."


def _ladder(study: Context, look: Look) -> str:
    ladder, levels = look.ladder, listing(f"{level.alpha:.3g}" for level in look.levels.values())
    margin = f", or lay within a margin of {ladder.margin:g}" if ladder.margin else ""
    shared = f", each shared among {len(ladder.rows)} comparisons" if len(ladder.rows) > 1 else ""
    sides, sets = listing(g.name for g in look.groups), dict.fromkeys(r.on for r in ladder.rows)
    return (
        f"We added seeds until the interval for the difference between {sides} on {listing(sets)} "
        f"excluded zero{margin}, or the last look was reached. Looks were planned at "
        f"{listing(look.levels)} seeds a side, with two-sided levels of {levels}{shared}. Before "
        "the last look, t had at most the seeds' own degrees of freedom. "
        f"{settle.summary(study.view, look)} This test is judged by itself; in the others between "
        "these models, p is scaled to the look's level before it is adjusted."
    )


def _statistics(study: Context, shown: set[str], cite: _Citing) -> str:
    form = "is symmetric on a logarithmic scale" if study.metric.interval == "log" else ""
    if study.metric.interval == "wilson":
        form = f"is a score interval {cite.method('Wilson 1927')}"
    if any(row["seeds"] > 1 for row in study.scores):
        sentences = [
            f"We report {study.measure} as the mean over runs. Its 95% interval "
            f"{form and form + ', and '}adds the variance due to seeds to that due to the sample "
            "of examples, using Student's t with approximate degrees of freedom "
            f"{cite.method('Satterthwaite 1946')}."
        ]
    else:
        sentences = [f"We report {study.measure} with a 95% interval{form and ' that ' + form}."]
    if any(row["seeds"] == 1 for row in study.scores):
        sentences.append("For a single run, the interval covers the sample of examples only.")
    sentences += filter(None, map(_dependence, study.groups))
    if study.metric.method:
        sentences.append(study.metric.method)
    if clusters := dict.fromkeys(row["cluster"] for row in study.scores if row["cluster"]):
        sentences.append(f"Examples that share a value of {listing(clusters, 'or')} are one draw.")
    if "comparisons" in shown:
        sentences.append(
            "Models are compared by a t test on the same sources of variance, with examples paired "
            "and seeds unpaired. We adjusted p over all pairs of models on all sets together "
            f"{cite.method('Holm 1979')}, and give a verdict where it is below 0.05."
        )
        if len({row["model"] for row in study.scores if row["seeds"] == 1}) > 1:
            exact = "get McNemar's exact test" if study.metric is ACCURACY else "have no seed term"
            sentences.append(f"Two single runs {exact}.")
    sentences += [_ladder(study, look) for look in looks.every(study.view) if look.rows]
    if "hans" in shown:
        sentences.append("For HANS we also give intervals that take each template as one draw.")
    if "confidence" in shown:
        sentences.append(
            "Calibration error uses ten bins of equal width. Where a run has validation rows, we "
            "fitted its temperature there by log loss "
            f"{cite.method('Guo, Pleiss, Sun and Weinberger 2017')}."
        )
    if "agreement" in shown:
        sentences.append(
            f"Agreement between runs is measured by kappa {cite.method('Fleiss 1971')}, error "
            f"overlap {cite.method('Diender 2023')} and error consistency "
            f"{cite.method('Geirhos, Meding and Wichmann 2020')}."
        )
    return " ".join(sentences)
