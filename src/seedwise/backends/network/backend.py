"""The backend of transformers, DAM and ESIM."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from seedwise.backends import sizes
from seedwise.backends.network import default_messages
from seedwise.backends.network.condition import NetworkCondition, resolve_network
from seedwise.backends.network.export import write_transformer
from seedwise.backends.network.scoring_jobs import scoring_jobs
from seedwise.backends.network.token_cache import TokenCache
from seedwise.backends.network.training_jobs import TrainingJobs, tokenizer_for
from seedwise.backends.unknown_tokens import share_for_checkpoint, unknown_token_warnings
from seedwise.data import vectors
from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError
from seedwise.jobs.job import Job
from seedwise.jobs.runner import WorkerContext
from seedwise.models.hub import checkpoints
from seedwise.models.tokenize.words import Vocabulary, WordTokenizer
from seedwise.planning.conditions import Need, PlannedCondition, Scoring
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained import TrainedBackend
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.spec.network_recipes import NetworkRecipe, TransformerRecipe, WordRecipe
from seedwise.spec.recipe import Recipe, TrainedRecipe
from seedwise.spec.transformer_defaults import BASE_WIDTH, NARROWEST_WIDTH, with_chosen_values
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord
from seedwise.store.run_folder import NewPredictions


class NetworkBackend(TrainedBackend):
    def with_defaults(
        self, resolver: Resolver, model: str, recipe: TrainedRecipe, rows: int, classes: int
    ) -> TrainedRecipe:
        if not isinstance(recipe, TransformerRecipe) or not recipe.unset_keys:
            return recipe
        checkpoint = resolver.checkpoint(model, recipe)
        assert checkpoint is not None
        return with_chosen_values(recipe, sizes.hidden_size(checkpoint), rows, classes)

    def resolve(self, resolver: Resolver, condition: TrainedCondition) -> NetworkCondition:
        return resolve_network(resolver, condition)

    def check(self, resolver: Resolver, condition: PlannedCondition) -> None:
        assert isinstance(condition, NetworkCondition)
        if condition.settings.get("lora_rank") and not find_spec("peft"):
            raise SpecError(
                "`lora_rank` needs an optional package: pip install 'seedwise[lora]'. Or leave "
                "this model out with --models."
            )
        tokenizer = tokenizer_for(resolver, condition)
        if not TokenCache(resolver.folder.cache).has_tokenizer(tokenizer):
            _ = tokenizer.loaded  # raises if the tokenizer or the length limit will not do

    def warnings(
        self, resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool
    ) -> list[str]:
        """Add warnings of replaced runs, and in a dry run of unknown tokens.

        A real run warns of unknown tokens as it tokenises.
        """
        networks = _as_networks(conditions)
        warnings = list(default_messages.warn_of_replaced_runs(resolver, networks))
        warnings += super().warnings(resolver, conditions, is_dry_run)
        for condition in networks if is_dry_run else ():
            if unknown_share := _unknown_share_function(resolver, condition):
                sets = [condition.rows, *condition.reported_sets]
                warnings += unknown_token_warnings(resolver, condition, sets, unknown_share)
        return list(dict.fromkeys(warnings))

    def notes(self, conditions: Sequence[PlannedCondition]) -> list[str]:
        return default_messages.describe_chosen_values(_as_networks(conditions))

    def prepare(self, resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
        return TrainingJobs(resolver).make(needs)

    def prepare_scoring(
        self, folder: Folder, cache: Path, scorings: Sequence[Scoring]
    ) -> list[Job]:
        return list(scoring_jobs(folder, TokenCache(cache), scorings))

    def predict(self, jobs: Sequence[Job], context: WorkerContext) -> NewPredictions:
        from seedwise.backends.network.predict import predict_in_process  # it loads torch

        return predict_in_process(jobs, context)

    def export(
        self, folder: Folder, run: Run, record: RunRecord, temperature: float | None, target: Path
    ) -> None:
        write_transformer(folder, run, record, temperature, target)

    def further_downloads(self, resolver: Resolver, recipe: Recipe) -> list[str]:
        assert isinstance(recipe, NetworkRecipe)
        if isinstance(recipe.loss, str):
            resolver.user_function(recipe.loss)
        if isinstance(recipe, WordRecipe) and recipe.vectors in vectors.KNOWN:
            return [f"{recipe.vectors} (unless cached)"]
        return []

    def guess_parameters(
        self, resolver: Resolver, recipe: Recipe, rows: int, classes: Sequence[str]
    ) -> int:
        assert isinstance(recipe, WordRecipe)
        width = recipe.embedding_size
        if source := recipe.vectors:
            read_width = partial(vectors.vectors_width, source, resolver.study.base)
            width = resolver.memoize(("vectors' width", source), read_width)
        return sizes.word_model_parameters(recipe, rows, width)

    def guess_steps(
        self, resolver: Resolver, recipe: Recipe, rows: int, classes: int
    ) -> int | None:
        if not isinstance(recipe, TransformerRecipe) or "epochs" not in recipe.unset_keys:
            return recipe.step_count(rows)
        if recipe.extra_train:  # `rows` leaves these out, and they count towards the epochs
            return None
        source = str(recipe.pretrained), recipe.revision, resolver.study.base
        widths = [NARROWEST_WIDTH, BASE_WIDTH]  # on a large set, they agree
        if checkpoints.is_available_locally(*source):
            checkpoint = resolver.memoize(("found", source), lambda: checkpoints.find(*source))
            widths = [sizes.hidden_size(checkpoint)]
        steps = {with_chosen_values(recipe, w, rows, classes).step_count(rows) for w in widths}
        return steps.pop() if len(steps) == 1 else None


def _as_networks(conditions: Sequence[PlannedCondition]) -> list[NetworkCondition]:
    return [condition for condition in conditions if isinstance(condition, NetworkCondition)]


def _unknown_share_function(
    resolver: Resolver, condition: NetworkCondition
) -> Callable[[PairSet], float] | None:
    """Return a function that gives a set's share of unknown tokens.

    Return None for a model with word vectors, which are slow to read.
    """
    recipe, stages = condition.recipe, [stage.rows for stage in condition.stages]
    if condition.checkpoint:
        return share_for_checkpoint(resolver, condition.checkpoint, recipe.hypothesis_only)
    if not isinstance(recipe, WordRecipe) or recipe.vectors:
        return None

    def make() -> Callable[[PairSet], float]:
        words = WordTokenizer(Vocabulary.from_training_sets(stages, recipe, Path()), recipe)
        return lambda pairs: words.encode([pairs])[0].unknown_words or 0.0

    rows = [stage.fingerprint for stage in stages]
    return resolver.memoize(
        ("unknown words", rows, recipe.hypothesis_only, recipe.max_length), make
    )
