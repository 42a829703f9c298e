"""Finds the cheapest model that cannot be told from the best, and says what that choice may lose.

The terminal and the report both get this conclusion from `describe`. Money is compared only with
money, and a time only with times on the same hardware, so there can be one choice for each.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from seedwise.results import verdicts
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.costs import ModelCosts, is_users_function
from seedwise.results.health import run_health
from seedwise.results.rankings import Ranking
from seedwise.results.table import grouped
from seedwise.results.verdicts import FRACTIONS, Notation
from seedwise.results.view import Group, on_name
from seedwise.wording import amount, capital, count, listing

PRICE = "price"  # as a basis of comparison. Any other basis is the name of some hardware
NOISE_FACTOR, _NOISE_SECONDS = 1.5, 0.02  # closer times count as equal
_LARGE_LOSS = 0.05  # as a share of the best model's lead over the majority baseline
_MAX_NAMED = 4


@dataclass(eq=False)
class Option:
    """One model on one set, with its score and its costs."""

    side: Side
    costs: ModelCosts
    may_be_best: bool | None  # as in `seedwise rank`. None if the model is not ranked
    loss: Comparison | None = None  # the best model minus this one. None for the best itself

    @property
    def group(self) -> Group:
        return self.side.group

    @property
    def is_trivial(self) -> bool:
        return self.side.query.view.is_baseline(self.group)

    @cached_property
    def why_left_out(self) -> str | None:
        """Why the model must not be chosen, as words that follow "Left out for"."""
        health = run_health(self.side.query.view, self.group)
        if health.has_failed:
            return "having failed to learn"
        # Without a held-out split, as for a model with no shots, only this set can tell.
        if not (health.judged or self.side.empty) and verdicts.is_below_majority(self.side):
            return "not beating the majority baseline"
        return None

    @property
    def is_eligible(self) -> bool:
        return not (math.isnan(self.side.value) or self.is_trivial or self.why_left_out)

    @property
    def basis(self) -> str | None:
        """What the model's cost can be compared with: `PRICE`, a kind of hardware, or nothing."""
        time = self.costs.row_time
        if self.costs.price_per_1000 is not None:
            return PRICE
        return time.hardware if time and not time.is_endpoint else None

    @property
    def cost(self) -> float:
        """The price of a thousand rows, or else the milliseconds for a row."""
        if self.costs.price_per_1000 is not None:
            return self.costs.price_per_1000
        return self.costs.row_time.value if self.costs.row_time else math.nan

    @property
    def cost_text(self) -> str:
        return f"{amount(self.cost)} {'per 1,000 rows' if self.basis == PRICE else 'ms per row'}"

    @property
    def may_lose_much(self) -> bool:
        """Whether the interval of the loss is missing, or reaches a large loss."""
        if self.loss is None:
            return False
        best = self.loss.a
        return not self.loss.lead_interval[1] <= _LARGE_LOSS * abs(best.value - best.majority)

    def is_cheaper_than(self, other: "Option") -> bool:
        """Return whether this model costs less than the other, by more than timing noise."""
        ours, theirs = self.costs.row_time, other.costs.row_time
        if self.basis is None or self.basis != other.basis:
            return False
        if self.basis == PRICE or ours is None or theirs is None:
            return self.cost < other.cost
        models = {option.group.condition.key.model_without_size for option in (self, other)}
        if len(models) == 1 and not is_users_function(self.side.first):
            return False  # another training sample leaves the work for a row as it is
        return (
            NOISE_FACTOR * ours.value < theirs.value
            and NOISE_FACTOR * ours.thread_time < theirs.thread_time
            and ours.quartiles[1] < theirs.quartiles[0]
            and theirs.seconds - ours.seconds > _NOISE_SECONDS
        )


class CostContest:
    """The models of one ranking, with their costs."""

    def __init__(self, ranking: Ranking, costs: Mapping[Group, ModelCosts]) -> None:
        ranks = ranking.ranges() if len(ranking.sides) > 1 and ranking.ranked else {}
        options = [
            Option(
                side, costs[side.group], ranks[side.group][0] == 1 if side.group in ranks else None
            )
            for side in ranking.sides
        ]
        self.ranking = ranking
        self.options = sorted(options, key=_by_score_then_cost)
        self.eligible = [option for option in self.options if option.is_eligible]
        self.best = self.eligible[0] if self.eligible else None
        by_group = {option.group: option for option in options}
        for pair in (*ranking.pairs, *map(Comparison.swapped, ranking.pairs)):
            if self.best and pair.a.group is self.best.group:
                by_group[pair.b.group].loss = pair

    @property
    def on(self) -> str:
        return on_name(self.ranking.sides[0].first.info)

    @cached_property
    def candidates(self) -> list[Option]:
        """The eligible models that cannot be told from the best, the highest score first."""
        return [option for option in self.eligible if option.may_be_best]

    @cached_property
    def choices(self) -> list[Option]:
        """The cheapest candidate for each basis of comparison."""
        with_costs = (option for option in self.candidates if option.basis)
        return [_cheapest(same) for same in grouped(with_costs, lambda o: o.basis).values()]


def _by_score_then_cost(option: Option) -> tuple[float, float, str]:
    score = -option.side.query.metric.sign * option.side.value
    score, cost = (math.inf if math.isnan(value) else value for value in (score, option.cost))
    return round(score, 12), cost, option.group.name


def _cheapest(options: Sequence[Option]) -> Option:
    """Start from the best score, and move to a lower one only for a clearly lower cost."""
    cheaper = [option for option in options if option.is_cheaper_than(options[0])]
    return _cheapest(cheaper) if cheaper else options[0]


def describe(contest: CostContest, notation: Notation = FRACTIONS) -> list[str]:
    """Return the conclusion as short paragraphs: one for each choice, and then any limits."""
    if len(contest.ranking.ranked) < 2:
        return []
    where = verdicts.describe_rows(contest.ranking.sides[0], contest.on, contest.ranking.keys)
    paragraphs = [
        f"{where}, {' '.join(_describe_choice(contest, choice, notation))}"
        for choice in contest.choices
    ]
    if not contest.candidates:
        paragraphs.append(f"{where}, no model can be recommended.")
    if limits := " ".join(_describe_limits(contest, notation)):
        paragraphs.append(capital(limits) if paragraphs else f"{where}, {limits}")
    left_out = [o for o in contest.options if o.may_be_best and not o.is_eligible]
    if any(option.is_trivial for option in left_out):
        paragraphs.append(f"{where}, no model is significantly better than the majority baseline.")
    failed = (option for option in left_out if not option.is_trivial)
    for reason, options in grouped(failed, lambda option: option.why_left_out).items():
        paragraphs.append(f"Left out for {reason}: {_names(options, notation)}.")
    return paragraphs


def _describe_choice(contest: CostContest, choice: Option, notation: Notation) -> Iterator[str]:
    name, best = notation.name(choice.group), contest.best
    assert best is not None
    cost, model = choice.cost_text, "endpoint" if choice.basis == PRICE else "model"
    if choice.basis != PRICE and all(o.basis == choice.basis for o in contest.candidates):
        cost += f" on {choice.basis}"
    elif choice.basis != PRICE:
        model += f" on {choice.basis}"
    by = "price" if choice.basis == PRICE else "time"
    rivals = [option for option in contest.candidates if option.basis == choice.basis]
    if choice is best:
        yield f"{name} has the best score, and costs {cost}."
        if not any(option.may_be_best for option in contest.options if option is not best):
            yield "It is the only ranked model that no other beats significantly."
        elif len(rivals) > 1:
            yield f"No other {model} that may be the best is clearly cheaper by {by}."
    else:
        if choice.basis == best.basis:
            cost += f", against {amount(best.cost)} for {notation.name(best.group)}"
        yield f"the cheapest {model} by {by} that may be the best is {name}: {cost}."
    if choice.loss:
        yield from _describe_loss(choice, choice.loss, notation)
    safer = [option for option in rivals if not option.may_lose_much]
    if choice.may_lose_much and safer and (fallback := _cheapest(safer)).loss:
        yield (
            f"A safer choice is {notation.name(fallback.group)} ({fallback.cost_text}), which may "
            f"lose up to {notation.gap(fallback.loss.lead_interval[1])}."
        )
    close = [
        option for option in rivals if not (option is choice or choice.is_cheaper_than(option))
    ]
    if close and choice is not best:
        yield f"The measurements do not show that {name} is cheaper than {_names(close, notation)}."
    cheaper = next((o for o in contest.eligible if o.is_cheaper_than(choice)), None)
    if choice is best and cheaper and cheaper.loss:
        yield (
            f"The best cheaper model is {notation.name(cheaper.group)} ({cheaper.cost_text}), "
            f"which loses {notation.gap(cheaper.loss.lead)} ({_interval(cheaper.loss, notation)})."
        )


def _describe_loss(choice: Option, loss: Comparison, notation: Notation) -> Iterator[str]:
    name, best = notation.name(choice.group), notation.name(loss.a.group)
    estimate, measure = notation.gap(loss.lead), loss.a.query.metric.title
    low, high = loss.lead_interval
    if math.isnan(high):
        yield f"Against {best}, {name} loses {estimate} in {measure}. That loss has no interval."
        return
    yield (
        f"Compared with the best model, {best}, {name} may lose up to {notation.gap(high)} in "
        f"{measure} (estimate {estimate}, {_interval(loss, notation)})."
    )
    if low > 0:
        yield "The interval excludes zero, but is not adjusted for multiple comparisons."
    if choice.may_lose_much:
        yield f"The evidence is too weak to rule out a large loss, so {name} is not a safe choice."
    if failed := run_health(choice.side.query.view, choice.group).failed:
        yield f"{count(len(failed), 'run')} of {name} did not learn the task."
    if single := [s for s in (loss.b, loss.a) if s.first.seeds == 1 and not s.group.fixed]:
        names = listing(notation.name(side.group) for side in single)
        yield f"With only one run of {names}, the interval leaves out the spread between runs."


def _describe_limits(contest: CostContest, notation: Notation) -> Iterator[str]:
    """Yield sentences on the costs that cannot be compared. The first starts in lower case."""
    bases = [choice.basis for choice in contest.choices]
    parts = ["a price with a time"] if PRICE in bases and len(bases) > 1 else []
    parts += ["times on different hardware"] if len(set(bases) - {PRICE}) > 1 else []
    if parts:
        yield f"seedwise does not compare {listing(parts, 'or')}."
    if unknown := [option for option in contest.candidates if option.basis is None]:
        text = (
            f"no comparable cost is known for {_names(unknown, notation)}, which may be the best."
        )
        yield capital(text) if parts else text


def _interval(loss: Comparison, notation: Notation) -> str:
    low, high = loss.lead_interval
    if math.isnan(high):
        return "no interval"
    return f"{verdicts.confidence(loss)} interval {notation.gap(low)} to {notation.gap(high)}"


def _names(options: Sequence[Option], notation: Notation) -> str:
    return listing((notation.name(option.group) for option in options), most=_MAX_NAMED)
