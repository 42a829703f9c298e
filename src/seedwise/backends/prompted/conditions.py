"""A prompted model's conditions, and their runs: one for each prompt and draw of examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from seedwise import labels
from seedwise.backends.descriptions import study_descriptions
from seedwise.backends.prompted import prompt_forms
from seedwise.backends.prompted.examples import ExamplePool
from seedwise.data.pairs import PairSet, TrainingData
from seedwise.errors import SpecError
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.planning.conditions import ConditionRequest, PlannedCondition
from seedwise.planning.resolver import Resolver
from seedwise.planning.training_rows import in_scope
from seedwise.spec.prompted_recipes import PromptedRecipe, ServedRecipe
from seedwise.spec.prompts import Prompt
from seedwise.store.catalog import Condition, Factor, Run, Streams
from seedwise.store.folder import short_hash
from seedwise.store.prompt_records import SCORING, Example, Prompting
from seedwise.store.records import RunRecord


@dataclass(frozen=True, eq=False, kw_only=True)
class PromptedCondition(PlannedCondition):
    recipe: PromptedRecipe
    prompts: list[list[Prompt]]  # each prompt in all its forms
    chat: bool
    pool: ExamplePool | None  # None with no shots
    has_earlier_prompts: bool = False  # kept, since the folder has an endpoint's replies to them
    _examples: dict[int, list[Example]] = field(default_factory=dict, init=False)  # by seed

    @property
    def classes(self) -> Sequence[str]:
        return self.prompts[0][0].classes

    @property
    def is_single(self) -> bool:
        return self.prompts[0][0].is_single

    @property
    def reported_sets(self) -> list[PairSet]:
        """The evaluated sets, which include the held-out split if the prompts can answer it."""
        return list(self.evaluate)

    @cached_property
    def facts(self) -> Condition:
        wording = [[form.model_dump() for form in forms] for forms in self.prompts]
        recipe = short_hash([self.settings, self.chat, wording], length=8)
        return Condition(
            model=self.model,
            train=self.train.name if self.train else None,
            recipe=recipe,
            origin="prompted",
            hash=short_hash([recipe, self.pool and self.pool.fingerprint]),
            held_out=self.held_out.fingerprint if self.held_out else None,
            price=self.recipe.price if isinstance(self.recipe, ServedRecipe) else None,
        )

    def prompting(self, prompt: int, seed: int | None) -> Prompting:
        """How the run with this prompt and this seed asks its questions."""
        examples = []
        if self.pool and seed is not None:
            if seed not in self._examples:
                two_way = list(self.classes) == list(labels.TWO_WAY)
                self._examples[seed] = self.pool.draw(self.recipe.shots, seed, two_way)
            examples = self._examples[seed]
        return Prompting(forms=self.prompts[prompt], examples=examples, chat=self.chat)

    def _identity(self, prompt: int, seed: int | None) -> dict[str, Any]:
        """Return the data that is hashed for a run's id, which omits other prompts and seeds."""
        prompting = short_hash(self.prompting(prompt, seed).model_dump())
        return {"settings": self.settings, "seed": seed, "prompting": prompting}

    def runs(self, facts: Condition, seed: int | None, streams: Streams | None) -> list[Run]:
        """Make a run for each prompt. With no shots, every seed gives the same runs."""
        seed = seed if self.pool else None
        return [
            Run(
                id=short_hash(self._identity(prompt, seed)),
                condition=facts,
                seed=seed,
                factor=Factor(name="prompt", level=str(prompt), crossed=self.pool is not None),
            )
            for prompt in range(len(self.prompts))
        ]

    def record(self, run: Run) -> RunRecord:
        assert run.prompt is not None
        checkpoint, prompting = self.checkpoint, self.prompting(run.prompt, run.seed)
        settings = {key: value for key, value in self.recipe.settings().items() if key != "prompts"}
        source = settings.get("pretrained") or settings.get("served_model")
        if checkpoint and checkpoint.is_local:  # so that later commands find it from anywhere
            settings["pretrained"] = str(checkpoint.folder)
        return RunRecord(
            origin="prompted",
            labels=prompting.forms[0].classes,
            settings=settings | {"chat": self.chat},
            source=source,
            identity=self._identity(run.prompt, run.seed),
            parameters=checkpoint.parameters if checkpoint else None,
            prompting=prompting,
        )


def prompted_condition(resolver: Resolver, request: ConditionRequest) -> PromptedCondition:
    """Resolve a prompted model's prompts, example pool and evaluated sets.

    With no shots, the model is scored on the held-out splits of all its training sets.
    """
    spec, model, recipe, train = resolver.spec, request.model, request.recipe, request.train
    assert isinstance(recipe, PromptedRecipe)
    refs = [train] if train else spec.train_of(model)
    splits = [resolver.splits(ref) for ref in refs]
    held_out = [resolver.evaluated(data.held_out) for data in splits if data.held_out]
    stressed = [pairs for plain in held_out for pairs in resolver.stress_tests(plain)]
    tests = [resolver.evaluated(data.test) for data in splits if data.test]  # beside NAME:cv
    candidate_sets = list(
        {p.on: p for p in (*held_out, *tests, *resolver.listed("evaluate"), *stressed)}.values()
    )
    with resolver.error_context(f"models.{model}.prompts"):
        if not candidate_sets:
            raise SpecError(
                'there is no set to score the prompts on. Put a line like evaluate = ["rte"] at '
                "the top of the study file."
            )
        trained_on = [data.train for data in splits]
        descriptions = study_descriptions(resolver, [*refs, *spec.evaluated])
        prompts = prompt_forms.prompts_for(recipe.prompts, trained_on, candidate_sets, descriptions)
        if train:
            prompts = prompt_forms.with_examples_from(prompts, trained_on[0])
        sets = prompt_forms.answerable(prompts[0], candidate_sets)
    if train and splits[0].folds:
        with resolver.error_context(f"models.{model}.shots"):
            raise SpecError(
                f"{held_out[0].on} scores every training row, so no row is left to show as an "
                "example. Set shots = 0, or give this model another set as `train`."
            )
    pool = _example_pool(resolver, splits[0]) if train else None
    checkpoint, settings = resolver.checkpoint(model, recipe), recipe.differences()
    with resolver.error_context(f"models.{model}"):
        chat = _is_chat(recipe, checkpoint)
        settings |= checkpoint_hashes(checkpoint, chat) if checkpoint else {}
        settings |= SCORING if chat or recipe.is_remote else {}
        condition = PromptedCondition(
            model=model,
            recipe=recipe,
            settings=settings,
            train=pool.train if pool else None,
            held_out=held_out[0] if train and held_out else None,
            evaluate=sets,
            checkpoint=checkpoint,
            prompts=prompts,
            chat=chat,
            pool=pool,
        )
        for seed in spec.seeds_of(model):  # raises now if there are too few examples
            condition.prompting(0, seed)
    return condition


def checkpoint_hashes(checkpoint: Checkpoint, chat: bool) -> dict[str, str]:
    """Hash a local model's files and, for a chat, its template, for a run's identity."""
    template = {"template": short_hash(checkpoint.chat_template)} if chat else {}
    return {"pretrained": checkpoint.fingerprint, **template}


def _example_pool(resolver: Resolver, data: TrainingData) -> ExamplePool:
    """The rows that examples may be drawn from, which are those that no evaluated set has.

    Whole splits count, and also sets that `--on` has replaced, so that a study that flags have
    cut down draws the same examples as the full one.
    """

    def make() -> ExamplePool:
        study, library = resolver.study, resolver.library
        asked, others = (
            [resolver.library.without_stress(ref)[0] for ref in refs]
            for refs in (study.spec.evaluated, study.all_evaluated)
        )
        refs = [*asked, *filter(library.at_hand, others)]
        listed = [library.load(ref) for ref in dict.fromkeys(refs)]
        splits = filter(None, (data.validation, data.held_out, data.test))
        return ExamplePool(in_scope(data.train), [*splits, *listed])

    return resolver.memoize(("pool", data.train.on), make)


def _is_chat(recipe: PromptedRecipe, checkpoint: Checkpoint | None) -> bool:
    can_chat = checkpoint is None or bool(checkpoint.chat_template)
    if recipe.chat and not can_chat:
        raise SpecError(f"{checkpoint and checkpoint.name} has no chat template. Remove `chat`.")
    return can_chat if recipe.chat is None else recipe.chat
