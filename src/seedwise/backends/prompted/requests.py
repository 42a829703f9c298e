"""How many requests a run has yet to send to its endpoint, and about how many tokens."""

from collections.abc import Sequence

from seedwise import labels
from seedwise.backends.prompted.paid_replies import PaidReplies
from seedwise.data.pairs import PairSet, as_pairs
from seedwise.models.prompted import layout
from seedwise.planning.backend import Cost
from seedwise.planning.conditions import PlannedRun
from seedwise.spec.default_prompts import NLI_PROMPTS
from seedwise.spec.prompted_recipes import PromptedRecipe
from seedwise.spec.prompts import BULLET, CLASSES
from seedwise.store import replies

BYTES_PER_TOKEN = 4  # of English; counting bytes allows for other scripts
_TOKENS_A_TURN = 5  # what a chat template adds
_BYTES_A_PAIR = 200  # in a set that is not downloaded yet


def count_cost(paid: PaidReplies, planned: PlannedRun, sets: Sequence[PairSet]) -> Cost:
    """What the run has yet to send. A repeated row is asked once, and a stored reply never."""
    if not sets:
        return Cost(0, 0)
    seen = {reply.request for reply in (*paid.stored(planned), *paid.reusable(planned))}
    prompting = planned.condition.record(planned.run).prompting
    assert prompting is not None
    requests = total_bytes = 0
    for pairs in sets:
        form = prompting.form_for(pairs.labels)
        turns = layout.as_request(prompting, form, ("", ""))
        overhead_bytes = sum(len(turn["content"].encode()) for turn in turns)
        overhead_bytes += BYTES_PER_TOKEN * _TOKENS_A_TURN * (len(turns) + 1)
        for premise, hypothesis in as_pairs(pairs.rows).itertuples(index=False):
            if (request := replies.request_id(form.filled(premise, hypothesis))) not in seen:
                seen.add(request)
                requests, total_bytes = (
                    requests + 1,
                    total_bytes + overhead_bytes + len((premise + hypothesis).encode()),
                )
    return Cost(requests, total_bytes // BYTES_PER_TOKEN)


def guess_cost(
    recipe: PromptedRecipe, number: int, sets: Sequence[tuple[int, Sequence[str]]]
) -> Cost:
    """The cost of prompt `number` before a download. `sets` has row counts and classes."""
    prompt, tokens = recipe.prompts[number] if recipe.prompts else NLI_PROMPTS[number][0], 0
    for rows, classes in sets:
        is_listed = CLASSES in prompt.text if recipe.prompts else not labels.is_nli(classes)
        text = prompt.text + "".join(f"{BULLET}{name}\n" for name in classes if is_listed)
        per_turn = (len(text.encode()) + _BYTES_A_PAIR) // BYTES_PER_TOKEN + 2 * _TOKENS_A_TURN
        tokens += rows * (recipe.shots + 1) * per_turn
    return Cost(sum(rows for rows, _ in sets), tokens)
