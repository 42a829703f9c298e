"""Turns the planned runs that are not yet up to date into jobs."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from seedwise.data.pairs import PairSet
from seedwise.data.samples import sampled
from seedwise.errors import SpecError
from seedwise.jobs.job import Job, TrainingSetup
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.models.tokenize.words import Vocabulary
from seedwise.planning import bias, sizes
from seedwise.planning.conditions import PlannedCondition, Resolver
from seedwise.planning.plan import Plan, PlannedRun
from seedwise.planning.token_cache import LazyTokenizer, TokenCache, tokenizing_rules
from seedwise.planning.training_rows import labelled
from seedwise.store import shareable
from seedwise.store.folder import Folder

logger = logging.getLogger(__name__)


@dataclass
class Need:
    """What one run lacks, summed over all the names that it has."""

    planned: PlannedRun
    trains: bool
    sets: dict[str, PairSet] = field(default_factory=dict)
    keeps_weights: bool = False


def needs_of(folder: Folder, plan: Plan, keep_weights: bool) -> dict[str, Need]:
    """Also strikes from `Entry.expected` the sets that a run without weights can never get."""
    needs: dict[str, Need] = {}
    stranded: set[str] = set()
    for planned in plan.runs:
        entry, run = planned.entry, folder.run(planned.entry.id)
        record = run.record()
        if record is not None and record.state == "diverged":
            continue
        have = set() if record is None else run.evaluated()
        missing = {p.fingerprint: p for p in planned.sets if p.fingerprint not in have}
        if record is not None and missing and not run.weights.is_dir():
            entry.expected = [known for known in entry.expected if known in have]
            stranded.add(entry.id)
        elif record is None or missing:
            need = needs.setdefault(entry.id, Need(planned, trains=record is None))
            need.sets |= missing
            need.keeps_weights |= planned.condition.is_first_stage or record is not None
            need.keeps_weights |= keep_weights and entry.condition.role not in ("trial", "bias")
    if stranded:
        example = folder.run(min(stranded)).path
        logger.warning(
            f"{len(stranded):,} run(s) cannot be scored on further sets, since their weights were "
            f"not kept. To train one anew, delete its folder, such as {example}."
        )
    return needs


def _earlier(planned: PlannedRun, jobs: dict[str, Job], later: Job) -> Job:
    """A first stage or a fold that is done already is named, and no more."""
    run = planned.entry.id
    return jobs.get(run) or later.model_copy(update={"run": run, "setup": None})


class JobMaker:
    def __init__(self, folder: Folder, resolver: Resolver) -> None:
        self._cache, self._resolver = TokenCache(folder), resolver
        self._tokenizers: dict[str, LazyTokenizer] = {}
        self._samples: dict[tuple[str, int | None], PairSet] = {}

    def check(self, condition: PlannedCondition) -> None:
        """Raises if the condition's tokenizer or length limit will not do. Writes nothing."""
        for fold in condition.bias[:1]:
            self.check(fold)
        with self._resolver.error_context(f"models.{condition.model}"):
            if condition.recipe.lora_rank and not find_spec("peft"):
                raise SpecError(
                    "`lora_rank` needs an extra: pip install 'seedwise[lora]'. Or leave this "
                    "model out with --models."
                )
            if not self._cache.has_tokenizer(tokenizer := self._tokenizer(condition)):
                _ = tokenizer.loaded

    def _tokenizer(self, condition: PlannedCondition) -> LazyTokenizer:
        recipe, stages = condition.recipe, [stage.rows for stage in condition.stages()]
        reads_words = recipe.kind.tokenizer == "words"
        source = [condition.settings.get(key) for key in ("pretrained", "vectors", "separator")]
        words = reads_words and [stage.fingerprint for stage in stages]
        key = repr([tokenizing_rules(recipe), recipe.long, source, words])
        if key not in self._tokenizers:
            with self._resolver.error_context(f"models.{condition.model}"):
                base = self._resolver.study.base
                vocabulary = Vocabulary.of(stages, recipe, base) if reads_words else None
                self._tokenizers[key] = LazyTokenizer(
                    recipe, condition.checkpoint, vocabulary, condition.settings.get("separator")
                )
        return self._tokenizers[key]

    def jobs(self, needs: dict[str, Need]) -> list[Job]:
        trained = {need.planned.condition for need in needs.values() if need.trains}
        to_encode: dict[LazyTokenizer, dict[str, PairSet]] = defaultdict(dict)
        for need in needs.values():
            to_encode[self._tokenizer(need.planned.condition).for_scoring] |= need.sets
        for condition in trained:
            tokenizer = self._tokenizer(condition)
            to_encode[tokenizer][condition.rows.fingerprint] = condition.rows
            for watched in filter(None, (condition.validation, *condition.tracked)):
                pairs = self._sample(condition, watched)
                to_encode[tokenizer.for_scoring][pairs.fingerprint] = pairs
        for tokenizer, sets in to_encode.items():
            self._cache.encode(tokenizer, list(sets.values()))

        for condition in {(c.model, c.rows.on): c for c in trained}.values():
            self._check_tokens(condition)

        templates: dict[PlannedCondition, tuple[Job, LazyTokenizer]] = {}
        jobs: dict[str, Job] = {}
        for run, need in needs.items():
            planned, condition = need.planned, need.planned.condition
            if condition not in templates:
                templates[condition] = self._template(planned, condition in trained)
            template, tokenizer = templates[condition]
            job = jobs[run] = template.model_copy()
            job.run, job.name, job.keep_weights = run, planned.name, need.keeps_weights
            job.evaluate = [
                self._cache.prepared(tokenizer.for_scoring, p) for p in need.sets.values()
            ]
            own = {"identity": condition.identity(planned.streams), "streams": planned.streams}
            job.setup = job.setup.model_copy(update=own) if job.setup and need.trains else None
            if need.trains:
                folds = [_earlier(fold, jobs, job) for fold in planned.bias]
                job.parent = _earlier(planned.parent, jobs, job) if planned.parent else None
                job.bias = folds
        return list(jobs.values())

    def _check_tokens(self, condition: PlannedCondition) -> None:
        """Before hours go into training on text that the model cannot read."""
        path = self._cache.encoded(self._tokenizer(condition), condition.rows)
        share = Encoded.load(path).unknown_words or 0.0
        if share > condition.recipe.kind.usual_unknown:
            logger.warning(
                f"{condition.model} can learn little from {condition.rows.on}: {share:.0%} of the "
                "tokens are unknown to it. Choose a checkpoint for this language and domain."
            )

    def _template(self, planned: PlannedRun, trains: bool) -> tuple[Job, LazyTokenizer]:
        """What the jobs of one condition share."""
        recipe, checkpoint = planned.condition.recipe, planned.condition.checkpoint
        tokenizer = self._tokenizer(planned.condition)
        recorded = {"loss": recipe.settings().get("loss")}
        if checkpoint and checkpoint.is_own:
            recorded["pretrained"] = shareable.as_folder(checkpoint.name)
        return Job(
            run="",
            name="",
            recipe=recipe.model_copy(update=recorded),
            labels=list(planned.condition.rows.labels),
            tokenizer_folder=self._cache.tokenizer_folder(tokenizer),
            start=checkpoint.weights_folder if checkpoint else None,
            setup=self._setup(planned, tokenizer) if trains else None,
            model_type=checkpoint.model_type if checkpoint else None,
            steps=planned.condition.steps,
            is_small=sizes.is_small(checkpoint),
            memory=sizes.memory(recipe, checkpoint),
        ), tokenizer

    def _setup(self, planned: PlannedRun, tokenizer: LazyTokenizer) -> TrainingSetup:
        condition, cache = planned.condition, self._cache
        validation, *tracked = (
            pairs
            and cache.prepared(
                tokenizer.for_scoring, self._sample(condition, pairs), with_gold=True
            )
            for pairs in (condition.validation, *condition.tracked)
        )
        return TrainingSetup(
            identity=condition.identity(planned.streams),
            streams=planned.streams,
            encoded=cache.encoded(tokenizer, condition.rows),
            targets=cache.targets(condition.targets, condition.rows),
            validation=validation,
            tracked=[t for t in tracked if t and not (validation and t.on == validation.on)],
            metric=self._resolver.study.spec.chosen_metric.key,
            loss_file=condition.loss_file,
            loss_callable=condition.settings["loss"] if callable(condition.recipe.loss) else None,
            bias=self._bias(condition),
            bias_sets=[fold.evaluate[0].fingerprint for fold in condition.bias],
        )

    def _bias(self, condition: PlannedCondition) -> Path | None:
        rows = condition.rows
        if condition.bias:
            return self._cache.array(["folds", rows.fingerprint], lambda: bias.folds_of(rows))
        if condition.recipe.bias is None:
            return None
        key = [condition.recipe.bias, rows.fingerprint, rows.labels]
        return self._cache.array(key, lambda: bias.of_overlap(rows, condition.targets))

    def _sample(self, condition: PlannedCondition, pairs: PairSet) -> PairSet:
        """What is scored of a set during training."""
        key = pairs.on, condition.recipe.validation_rows
        if key not in self._samples:
            self._samples[key] = sampled(labelled(pairs), condition.recipe.validation_rows)
        return self._samples[key]
