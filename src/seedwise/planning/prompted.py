"""A prompted model's conditions, and their runs: one for each prompt and draw of examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seedwise import labels
from seedwise.data.label_column import label_key
from seedwise.data.pairs import PairSet, TrainingData, kind_of
from seedwise.errors import SpecError
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.planning.conditions import Resolver
from seedwise.planning.examples import ExamplePool
from seedwise.spec.default_prompts import DEFAULT_PROMPTS
from seedwise.spec.prompts import Prompt
from seedwise.spec.recipe import Recipe
from seedwise.store.folder import short_hash
from seedwise.store.records import Entry, Example, Factor, Prompting, RunRecord
from seedwise.wording import listing


@dataclass(frozen=True, eq=False)
class PromptedRun:
    condition: "PromptedCondition"
    entry: Entry
    prompting: Prompting
    identity: dict[str, Any]

    @property
    def name(self) -> str:
        return self.entry.name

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

    @property
    def train(self) -> PairSet | None:
        return self.pool.train if self.pool else None

    def runs(self, seeds: Sequence[int]) -> list[PromptedRun]:
        """A run's id holds no other prompt, so a further prompt or seed leaves it as it is."""
        wording = [[form.model_dump() for form in forms] for forms in self.prompts]
        recipe = short_hash([self.settings, self.chat, wording], length=8)
        shared = Entry(
            model=self.model,
            train=self.train and self.train.name,
            seed=None,
            run=recipe,
            recipe=recipe,
            origin="prompted",
            cell=short_hash([recipe, self.pool and self.pool.fingerprint]),
            held_out=self.held_out and self.held_out.fingerprint,
            expected=list(dict.fromkeys(pairs.fingerprint for pairs in self.sets)),
        )
        runs = []
        for seed, examples in self._draws(seeds).items():
            for number, forms in enumerate(self.prompts):
                prompting = Prompting(forms=forms, examples=examples, chat=self.chat)
                asked = short_hash(prompting.model_dump())
                identity = {"settings": self.settings, "seed": seed, "prompting": asked}
                factor = Factor(name="prompt", level=str(number), crossed=self.pool is not None)
                own = {"seed": seed, "run": short_hash(identity), "factor": factor}
                runs.append(PromptedRun(self, shared.model_copy(update=own), prompting, identity))
        return runs

    def _draws(self, seeds: Sequence[int]) -> dict[int | None, list[Example]]:
        if self.pool is None:
            return {None: []}
        two_way = self.prompts[0][0].classes == list(labels.TWO_WAY)
        return {seed: self.pool.draw(self.recipe.shots, seed, two_way) for seed in seeds}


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
    with resolver.blaming("train"):
        splits = [resolver.splits(ref) for ref in ([train] if train else spec.train_of(model))]
    held_out = [resolver.evaluated(data.held_out) for data in splits if data.held_out]
    edited = [pairs for plain in held_out for pairs in resolver.stressed(plain)]
    offered = list(
        {pairs.on: pairs for pairs in (*held_out, *resolver.listed("evaluate"), *edited)}.values()
    )
    with resolver.blaming(f"{place}.prompts"):
        prompts = _prompts(recipe, splits[0].train if train else None, offered)
        sets = _answerable(prompts[0], offered, recipe)
    pool = _pool(resolver, splits[0]) if train else None
    checkpoint, settings = resolver.checkpoint(recipe, place), recipe.differences()
    with resolver.blaming(place):
        chat = _is_chat(recipe, checkpoint)
        if checkpoint:
            settings |= hashes_of(checkpoint, chat)
        own = held_out[0] if train and held_out else None
        condition = PromptedCondition(
            model, recipe, checkpoint, prompts, chat, pool, own, sets, settings
        )
        condition.runs(spec.seeds_of(model))  # so that too few examples show now
    return condition


def hashes_of(checkpoint: Checkpoint, chat: bool) -> dict[str, str]:
    """What stands for a local model in a run's identity."""
    template = {"template": short_hash(checkpoint.chat_template)} if chat else {}
    return {"pretrained": checkpoint.fingerprint, **template}


def _prompts(recipe: Recipe, train: PairSet | None, sets: Sequence[PairSet]) -> list[list[Prompt]]:
    if recipe.prompts:
        known = [label for pairs in (*sets, *filter(None, [train])) for label in pairs.labels]
        spelling = {label_key(label): label for label in known}
        spelling |= {label: label for label in known}  # IT and it may be two classes
        prompts = [[_respelled(prompt, spelling)] for prompt in recipe.prompts]
    else:
        prompts = [list(forms) for forms in DEFAULT_PROMPTS]
    if train is None:
        return prompts
    fitting = [[form for form in forms if not form.unanswered(train.labels)] for forms in prompts]
    if not fitting[0] or fitting[0][0].is_single != train.is_single:
        raise _lacking(prompts[0][0], train, recipe)
    return [forms[:1] for forms in fitting]


def _respelled(prompt: Prompt, spelling: dict[str, str]) -> Prompt:
    answers = {
        spelling.get(key) or spelling.get(label_key(key), key): text
        for key, text in prompt.answers.items()
    }
    if len(answers) < len(prompt.answers):
        raise SpecError("a class is given twice, in two spellings. Remove one.")
    return prompt.model_copy(update={"answers": answers})


def _answerable(forms: list[Prompt], sets: Sequence[PairSet], recipe: Recipe) -> list[PairSet]:
    """A set of another task is skipped. One of this task needs an answer for each class."""
    if not sets:
        raise SpecError(
            'there is nothing to score them on. Put a line like evaluate = ["rte"] at the top.'
        )
    alike = [pairs for pairs in sets if pairs.is_single == forms[0].is_single]
    if not alike:
        raise _lacking(forms[0], sets[0], recipe)
    sets = alike
    able = [pairs for pairs in sets if any(form.can_score(pairs.labels) for form in forms)]
    for pairs in sets:
        is_same_task = len(set(forms[0].answers) & set(pairs.labels)) > 1
        is_same_task |= labels.is_nli(forms[0].answers) and labels.is_nli(pairs.labels)
        if pairs not in able and (is_same_task or not able):
            raise _lacking(forms[0], pairs, recipe)
    return able


def _lacking(prompt: Prompt, pairs: PairSet, recipe: Recipe) -> SpecError:
    if prompt.is_single != pairs.is_single:
        wanted = "{text}" if pairs.is_single else "{premise} and {hypothesis}"
        return SpecError(
            f"they are for {kind_of(prompt.is_single)}, but {pairs.on} has "
            f"{kind_of(pairs.is_single)}. Write your own, with {wanted}."
        )
    if not recipe.prompts:
        return SpecError(
            f"the default prompts are for NLI, but {pairs.on} has the labels "
            f"{listing(pairs.labels)}. Write your own, with an answer for each."
        )
    return SpecError(
        f"they have no answer for {listing(prompt.unanswered(pairs.labels))}, which {pairs.on} "
        f"has. Give `answers` for {listing(pairs.labels)}."
    )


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

    pool: ExamplePool = resolver.once(("pool", data.train.on), make)
    return pool


def _is_chat(recipe: Recipe, checkpoint: Checkpoint | None) -> bool:
    can_chat = checkpoint is None or bool(checkpoint.chat_template)
    if recipe.chat and not can_chat:
        raise SpecError(f"{recipe.pretrained} has no chat template. Remove `chat`.")
    return can_chat if recipe.chat is None else recipe.chat
