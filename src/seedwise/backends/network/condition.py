"""A network's condition: the hashes of the files that its recipe names, and its loss's targets."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from seedwise.backends.network.targets import make_targets, numbers_fingerprint
from seedwise.data import vectors
from seedwise.data.samples import group_numbers
from seedwise.errors import SpecError
from seedwise.jobs import user_code
from seedwise.jobs.user_code import FunctionFile
from seedwise.models.encoders import depths
from seedwise.models.tokenize import subwords, windows
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.spec.network_recipes import OVERLAP, NetworkRecipe, TransformerRecipe, WordRecipe
from seedwise.store import shareable
from seedwise.store.catalog import Condition, Run
from seedwise.store.records import RunRecord
from seedwise.training.schedule import Schedule
from seedwise.training.targets import Targets
from seedwise.wording import count


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkCondition(TrainedCondition):
    recipe: NetworkRecipe
    targets: Targets
    loss_file: FunctionFile | None

    @cached_property
    def facts(self) -> Condition:
        schedule = Schedule(self.recipe, len(self.rows.rows), self.targets.groups)
        return super().facts.replace(steps=schedule.steps)

    def record(self, run: Run) -> RunRecord:
        record = super().record(run)
        if self.checkpoint:
            record.width = self.checkpoint.text_setting("hidden_size", "d_model", "dim", "n_embd")
        if self.checkpoint and self.checkpoint.is_local:
            record.source = record.settings["pretrained"] = shareable.as_folder(
                self.checkpoint.name
            )
        return record


def resolve_network(resolver: Resolver, trained: TrainedCondition) -> NetworkCondition:
    """Check a network's recipe against its rows, and add its targets and its files' hashes."""
    recipe, rows, base = trained.recipe, trained.rows, resolver.study.base
    assert isinstance(recipe, NetworkRecipe)
    loss_file, hashes = _find_loss(resolver, trained.model, recipe)
    takes_groups = "groups" in hashes.get("loss_inputs", ())
    key = (
        "targets",
        id(rows),
        recipe.loss is None,
        recipe.class_weights,
        recipe.row_weights,
        recipe.batch_groups,
        takes_groups,
    )
    targets = resolver.memoize(key, lambda: make_targets(rows, recipe, takes_groups))
    _require_suitable_rows(recipe, trained)
    if recipe.batch_groups:
        _warn_of_large_groups(resolver, trained, recipe.batch_size)
    checkpoint = resolver.checkpoint(trained.model, recipe)  # after the checks that cost nothing
    if isinstance(recipe, TransformerRecipe) and checkpoint:
        hashes["pretrained"] = checkpoint.fingerprint
        checkpoint.require_max_length(recipe.max_length)
        depths.require_layers(checkpoint, recipe)
    if isinstance(recipe, WordRecipe) and (source := recipe.vectors):
        with resolver.error_context(f"models.{trained.model}.vectors"):
            hashes["vectors"] = resolver.memoize(
                ("vectors", source), lambda: vectors.vectors_fingerprint(source, base)
            )
    numbers = resolver.memoize((*key, "hash"), lambda: numbers_fingerprint(targets))
    values = {field.name: getattr(trained, field.name) for field in fields(trained)}
    values |= {"settings": trained.settings | hashes, "checkpoint": checkpoint}
    values["data"] = trained.data | ({"numbers": numbers} if numbers else {})
    return _with_separator(
        resolver, NetworkCondition(**values, targets=targets, loss_file=loss_file)
    )


def _find_loss(
    resolver: Resolver, model: str, recipe: NetworkRecipe
) -> tuple[FunctionFile | None, dict[str, Any]]:
    """Return the file of the user's loss, and the loss's part of a run's identity."""
    if (loss := recipe.loss) is None:
        return None, {}
    with resolver.error_context(f"models.{model}.loss"):
        file, fingerprint = resolver.user_function(loss)
    parameters = (
        user_code.parameters_of(loss) if callable(loss) else file.parameters if file else []
    )
    inputs = [name for name in ("features", "groups") if name in parameters]
    return file, {"loss": fingerprint} | ({"loss_inputs": inputs} if inputs else {})


def _warn_of_large_groups(resolver: Resolver, condition: TrainedCondition, batch_size: int) -> None:
    rows = resolver.labelled_rows(str(condition.request.train))
    sizes = resolver.memoize(("group sizes", id(rows)), lambda: np.bincount(group_numbers(rows)))
    if too_large := int((sizes > batch_size).sum()):
        resolver.warn_once(
            f"{condition.model}: batches of {batch_size:,} rows are too small for "
            f"{count(too_large, 'group')} of {rows.on}, which will be split. To keep every group "
            f"whole, set batch_size = {sizes.max()}."
        )


def _require_suitable_rows(recipe: NetworkRecipe, condition: TrainedCondition) -> None:
    for_pairs = {
        "`hypothesis_only`": recipe.hypothesis_only,
        f'bias = "{OVERLAP}"': recipe.bias == OVERLAP,
    }
    for key, is_used in for_pairs.items():
        if is_used and condition.is_single:
            raise SpecError(
                f"{key} is for pairs, and {condition.rows.name} has single texts. Remove that "
                "setting."
            )
    if recipe.has_windows:
        windows.require_windows_apply(condition.rows.labels, condition.is_single)


def _with_separator(resolver: Resolver, condition: NetworkCondition) -> NetworkCondition:
    """Put a separator into the identity, if the tokenizer would run the two texts together.

    A recipe that the folder has already without a separator stays so. Its runs then keep their
    ids, and its seeds stay one experiment.
    """
    recipe, checkpoint = condition.recipe, condition.checkpoint
    if not isinstance(recipe, TransformerRecipe) or not checkpoint or condition.is_single:
        return condition
    key = ("joins", checkpoint.fingerprint)
    tokenizer = resolver.memoize(
        key, lambda: subwords.tokenizer_lacking_separator(checkpoint, recipe)
    )
    if tokenizer is None:
        return condition
    stored = resolver.memoize(("stored",), lambda: resolver.folder.catalog_or_empty().conditions)
    is_stored = any(other.recipe == condition.facts.recipe for other in stored)
    if tokenizer.usual_separator and not is_stored:
        settings = condition.settings | {"separator": tokenizer.usual_separator}
        return replace(condition, settings=settings)
    warning = subwords.missing_separator_warning(condition.model)
    if tokenizer.usual_separator:
        warning += (
            " The model's stored runs were trained in that way. To train with a separator, give a "
            "new folder with --out."
        )
    resolver.warn_once(warning)
    return condition
