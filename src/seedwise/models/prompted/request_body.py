"""The body of a request, and what to send in place of a field that the endpoint refuses."""

from typing import Any

from seedwise.models.prompted.error_bodies import Cause, ErrorBody
from seedwise.models.prompted.layout import Messages
from seedwise.spec.prompted_recipes import ServedRecipe

# Which of our default fields an endpoint has refused, and what is sent instead:
#   max_tokens: max_completion_tokens    top_logprobs: 5 in place of 20
#   temperature: nothing                 logprobs: nothing, and no top_logprobs
Refused = frozenset[str]
WITHOUT_REPLACEMENT = {"logprobs", "temperature"}
# Any working model answers this, and it fits any context.
TEST_QUESTION: Messages = [{"role": "user", "content": "Reply with the word OK."}]


def request_body(recipe: ServedRecipe, messages: Messages, refused: Refused) -> dict[str, Any]:
    length_field = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
    body = {"model": recipe.served_model, "messages": messages, length_field: recipe.max_tokens}
    if "temperature" not in refused:
        body["temperature"] = 0
    if "logprobs" not in refused and recipe.request.get("logprobs", True) is True:
        body |= {"logprobs": True, "top_logprobs": 5 if "top_logprobs" in refused else 20}
    return body | recipe.request


def next_field_to_drop(error: ErrorBody, recipe: ServedRecipe, refused: Refused) -> str | None:
    """Return the default field to give up after this error. Fields in `request` are kept."""
    steps = {"max_completion_tokens": ["max_tokens"]}
    if "temperature" not in recipe.request:
        steps["temperature"] = ["temperature"]
    if recipe.request.get("logprobs", True) is True and "top_logprobs" not in recipe.request:
        # Servers call their limit on top_logprobs by either name.
        fewer = ["top_logprobs"] if "logprobs" in recipe.request else ["top_logprobs", "logprobs"]
        steps |= dict.fromkeys(["logprobs", "logprob", "top_logprobs", "response_logprobs"], fewer)
    untried = {name: [f for f in fields if f not in refused] for name, fields in steps.items()}
    name = error.first_named(name for name, fields in untried.items() if fields)
    return untried[name][0] if name else None


def refused_user_field(error: ErrorBody, recipe: ServedRecipe) -> str | None:
    """Return the field of `request` that the error is about, if any."""
    if error.cause == Cause.BAD_REQUEST:
        return error.first_named(recipe.request)
    # OpenAI refuses logprobs with a 403. Any other 403 is about the key, even if it says "user".
    if error.status == 403 and error.first_named(["logprobs"]):
        return next((f for f in ("logprobs", "top_logprobs") if f in recipe.request), None)
    return None
