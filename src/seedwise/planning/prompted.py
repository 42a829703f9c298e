"""A prompted model's conditions, and their runs: one for each prompt and draw of examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from seedwise import labels
from seedwise.data.pairs import PairSet, TrainingData
from seedwise.errors import SpecError
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.planning import prompt_forms
from seedwise.planning.conditions import Resolver
from seedwise.planning.examples import ExamplePool
from seedwise.spec.default_prompts import NLI_PROMPTS
from seedwise.spec.earlier_prompts import EARLIER_NLI_PROMPTS
from seedwise.spec.prompts import Prompt
from seedwise.spec.recipe import Recipe
from seedwise.store.catalog import Condition, Factor, Run
from seedwise.store.folder import short_hash
from seedwise.store.prompt_records import SCORING, Example, Prompting
from seedwise.store.records import RunRecord


@dataclass(frozen=True, eq=False)
class PromptedRun:
    condition: "PromptedCondition"
    entry: Run
    prompting: Prompting
    identity: dict[str, Any]

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def earlier_id(self) -> str:
        """This run's id in the releases before `SCORING`, which had no class-name prompts."""
        forms = [form for form in self.prompting.forms if not form.names_classes]
        prompting = self.prompting.model_copy(update={"forms": forms})
        asked = {"settings": without_scoring(self.identity["settings"])}
        return short_hash(self.identity | asked | {"prompting": short_hash(prompting.model_dump())})

    def record(self) -> RunRecord:
        recipe, checkpoint = self.condition.recipe, self.condition.checkpoint
        settings = {key: value for key, value in recipe.settings().items() if key != "prompts"}
        if checkpoint and checkpoint.is_own:  # so that later commands find it from anywhere
            settings["pretrained"] = str(checkpoint.folder)
        return RunRecord(
            origin="prompted",
            labels=self.prompting.forms[0].classes,
            settings=settings | {"chat": self.prompting.chat},
            source=recipe.pretrained or recipe.served_model,
            identity=self.identity,
            parameters=checkpoint.parameters if checkpoint else None,
            prompting=self.prompting,
        )


@dataclass(frozen=True, eq=False)
class PromptedCondition:
    model: str
    recipe: Recipe
    checkpoint: Checkpoint | None  # None for an endpoint
    prompts: list[list[Prompt]]  # each in all its forms
    chat: bool
    pool: ExamplePool | None  # None with no shots
    held_out: PairSet | None  # that of the pool's set
    sets: list[PairSet]
    settings: dict[str, Any]  # the model's part of the identity
    has_earlier_prompts: bool = False  # kept, since the folder has an endpoint's replies to them

    @property
    def train(self) -> PairSet | None:
        return self.pool.train if self.pool else None

    def runs(self, seeds: Sequence[int]) -> list[PromptedRun]:
        """A run's id holds no other prompt, so a further prompt or seed leaves it as it is."""
        wording = [[form.model_dump() for form in forms] for forms in self.prompts]
        recipe = short_hash([self.settings, self.chat, wording], length=8)
        listed = Condition(
            model=self.model,
            train=self.train and self.train.name,
            recipe=recipe,
            origin="prompted",
            hash=short_hash([recipe, self.pool and self.pool.fingerprint]),
            held_out=self.held_out and self.held_out.fingerprint,
        )
        expected = list(dict.fromkeys(pairs.fingerprint for pairs in self.sets))
        runs = []
        for seed, examples in self._draws(seeds).items():
            for number, forms in enumerate(self.prompts):
                prompting = Prompting(forms=forms, examples=examples, chat=self.chat)
                asked = short_hash(prompting.model_dump())
                identity = {"settings": self.settings, "seed": seed, "prompting": asked}
                factor = Factor(name="prompt", level=str(number), crossed=self.pool is not None)
                entry = Run(
                    id=short_hash(identity),
                    condition=listed,
                    seed=seed,
                    factor=factor,
                    expected=expected,
                )
                runs.append(PromptedRun(self, entry, prompting, identity))
        return runs

    def _draws(self, seeds: Sequence[int]) -> dict[int | None, list[Example]]:
        if self.pool is None:
            return {None: []}
        two_way = self.prompts[0][0].classes == list(labels.TWO_WAY)
        return {seed: self.pool.draw(self.recipe.shots, seed, two_way) for seed in seeds}


def without_scoring(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The part of an identity's settings that decides what an endpoint is sent."""
    return {key: value for key, value in settings.items() if key not in SCORING}


def prompted_pairs(resolver: Resolver) -> list[tuple[str, str | None]]:
    """What is to be prompted, as (model, the set that its examples come from)."""
    spec = resolver.study.spec
    return [
        (name, train)
        for name, model in spec.models.items()
        if model.is_prompted
        for train in (spec.train_of(name) if model.given.get("shots") else [None])
    ]


def prompted_condition(resolver: Resolver, model: str, train: str | None) -> PromptedCondition:
    """With no shots it is scored on the held-out splits of all that the study trains on."""
    spec, place = resolver.study.spec, f"models.{model}"
    recipe = spec.models[model].recipe(train or "")
    refs = [train] if train else spec.train_of(model)
    with resolver.error_context("train"):
        splits = [resolver.splits(ref) for ref in refs]
    held_out = [resolver.evaluated(data.held_out) for data in splits if data.held_out]
    edited = [pairs for plain in held_out for pairs in resolver.stressed(plain)]
    offered = list(
        {pairs.on: pairs for pairs in (*held_out, *resolver.listed("evaluate"), *edited)}.values()
    )
    with resolver.error_context(f"{place}.prompts"):
        if not offered:
            raise SpecError(
                'there is nothing to score them on. Put a line like evaluate = ["rte"] at the top.'
            )
        trained_on = [data.train for data in splits]
        descriptions = _descriptions(resolver, [*refs, *spec.evaluate])
        prompts = prompt_forms.prompts_for(recipe.prompts, trained_on, offered, descriptions)
        if train:
            prompts = prompt_forms.with_examples_from(prompts, trained_on[0])
        sets = prompt_forms.answerable(prompts[0], offered)
    pool = _pool(resolver, splits[0]) if train else None
    checkpoint, settings = resolver.checkpoint(recipe, place), recipe.differences()
    with resolver.error_context(place):
        chat = _is_chat(recipe, checkpoint)
        settings |= hashes_of(checkpoint, chat) if checkpoint else {}
        settings |= SCORING if chat or recipe.endpoint else {}
        own = held_out[0] if train and held_out else None
        condition = PromptedCondition(
            model, recipe, checkpoint, prompts, chat, pool, own, sets, settings
        )
        condition.runs(spec.seeds_of(model))  # so that too few examples show now
    return _with_paid_prompts(condition, resolver) or condition


def hashes_of(checkpoint: Checkpoint, chat: bool) -> dict[str, str]:
    """What stands for a local model in a run's identity."""
    template = {"template": short_hash(checkpoint.chat_template)} if chat else {}
    return {"pretrained": checkpoint.fingerprint, **template}


def _descriptions(resolver: Resolver, refs: Sequence[str]) -> prompt_forms.Descriptions:
    sets = (resolver.library.find(resolver.without_stress(ref)[0])[0] for ref in refs)
    return {named.name: named.spec.descriptions for named in sets if named.spec.descriptions}


def _with_paid_prompts(
    condition: PromptedCondition, resolver: Resolver
) -> PromptedCondition | None:
    """The condition under the earlier default prompts, if the folder has replies to those."""
    if (folder := resolver.folder) is None or condition.checkpoint or condition.recipe.prompts:
        return None
    prompts = [
        [old[new.index(form)] if form in new else form for form in forms]
        for forms, new, old in zip(condition.prompts, NLI_PROMPTS, EARLIER_NLI_PROMPTS, strict=True)
    ]
    earlier = replace(condition, prompts=prompts, has_earlier_prompts=True)
    runs = earlier.runs(resolver.study.spec.seeds_of(condition.model))
    ids = (run for planned in runs for run in (planned.entry.id, planned.earlier_id))
    is_paid = prompts != condition.prompts and any(folder.run(run).replies.exists() for run in ids)
    return earlier if is_paid else None


def _pool(resolver: Resolver, data: TrainingData) -> ExamplePool:
    """Whole splits count, and those that `--on` replaces, so a trial draws as the study will."""

    def make() -> ExamplePool:
        study, library = resolver.study, resolver.library
        asked, others = (
            [resolver.without_stress(ref)[0] for ref in refs]
            for refs in (study.spec.evaluate, study.all_evaluated)
        )
        refs = [*asked, *filter(library.at_hand, others)]
        listed = [library.load(ref) for ref in dict.fromkeys(refs)]
        return ExamplePool(data.train, [*filter(None, (data.validation, data.held_out)), *listed])

    pool: ExamplePool = resolver.memoize(("pool", data.train.on), make)
    return pool


def _is_chat(recipe: Recipe, checkpoint: Checkpoint | None) -> bool:
    can_chat = checkpoint is None or bool(checkpoint.chat_template)
    if recipe.chat and not can_chat:
        raise SpecError(f"{recipe.pretrained} has no chat template. Remove `chat`.")
    return can_chat if recipe.chat is None else recipe.chat
