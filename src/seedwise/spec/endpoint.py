"""An endpoint's price, and checks on its settings. No message repeats what may be a secret."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field

from seedwise.spec.base import TomlTable

# Fields that `request` cannot set, and why.
_RESERVED_FIELDS = {
    ("messages", "prompt"): "seedwise writes the messages from `prompts` and `shots`",
    ("model", "models"): "`served_model` names the one model that is scored",
    ("stream", "stream_options"): "seedwise reads whole replies, not streams",
    ("n",): "only one reply is read for each row",
    ("echo",): "the prompt would be read as part of the reply",
    ("truncate_prompt_tokens",): "the model would be scored on truncated prompts",
    ("headers", "extra_headers", "extra_query"): "`request` holds only fields of the JSON body",
    (
        *("max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens"),
        *("n_predict", "num_predict"),
    ): "the length limit is the model's key `max_tokens`, outside `request`",
}
_SECRET_FIELD = re.compile(
    r"^(key|token)$|(api|access|auth|bearer|session)[_-]?(key|token)$"
    r"|authorization|secret|password|credential",
    re.IGNORECASE,
)


class Price(TomlTable):
    """What a million tokens cost, in any one currency."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def of_tokens(self, prompt_tokens: int, completion_tokens: int) -> float:
        return (self.input * prompt_tokens + self.output * completion_tokens) / 1e6


def checked_price(given: object) -> object:
    """Return `given`, or raise unless it is None or a table with both prices."""
    is_complete = isinstance(given, dict) and given.keys() == Price.model_fields.keys()
    if not (is_complete or given is None or isinstance(given, Price)):
        raise ValueError(
            "give the prices of a million input tokens and of a million output tokens, such as "
            "{ input = 0.15, output = 0.60 }"
        )
    return given


def checked_address(address: str) -> str:
    try:
        parts = urlsplit(address)
        is_complete = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_complete = False
    if not is_complete or re.search(r"\s", address):
        raise ValueError('give the API\'s whole address, such as "http://127.0.0.1:8080/v1"')
    if parts.username is not None or parts.query or parts.fragment:
        raise ValueError(
            "the address is stored with the results, so it cannot contain a login, a ? or a #. "
            "Put the API key in an environment variable, and name that in `api_key_env`"
        )
    return address.rstrip("/").removesuffix("/chat/completions")


def checked_variable(name: object) -> object:
    """Return `name`, or raise unless it is None or the name of an environment variable."""
    if name is not None and not (isinstance(name, str) and re.fullmatch("[A-Z_][A-Z0-9_]*", name)):
        raise ValueError(
            'give the name of an environment variable, in capitals, such as "MY_KEY". '
            "Never write the key itself in a study file"
        )
    return name


def checked_request(given: object) -> dict[str, Any]:
    """Check `request`, and return it as it is sent: tuples become lists, and keys become text."""
    try:
        fields = json.loads(json.dumps({} if given is None else given, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError(
            "it is sent as JSON, so it can hold only text, finite numbers, true, false, lists and "
            "tables. Put a date in quotation marks"
        ) from None
    if not isinstance(fields, dict):
        raise ValueError('give a table, such as { reasoning_effort = "low" }')
    for names, reason in _RESERVED_FIELDS.items():
        for name in (name for name in names if name in fields):
            raise ValueError(f"`{name}` cannot be set here, since {reason}. Remove it")
    for name in filter(_SECRET_FIELD.search, _text_field_names(fields)):
        raise ValueError(
            f"`{name}` looks like a secret, and `request` is stored with the results. Put the "
            "API key in an environment variable, and name that in `api_key_env`"
        )
    for name in ("temperature", "logprobs", "top_logprobs"):
        # llama.cpp takes its default in place of such a value, and so samples without a warning.
        if isinstance(fields.get(name), str | list | dict):
            wanted = "true or false" if name == "logprobs" else "a number"
            raise ValueError(f"`{name}` must be {wanted}, without quotation marks")
    if fields.get("logprobs") is False and "top_logprobs" in fields:
        raise ValueError("`top_logprobs` needs `logprobs`, which is false. Remove one of the two")
    return fields


def _text_field_names(value: object, name: str = "") -> Iterator[str]:
    """Yield the name of each field that holds text, at any depth."""
    if isinstance(value, str):
        yield name
    elif isinstance(value, list):
        for item in value:
            yield from _text_field_names(item, name)
    elif isinstance(value, dict):
        for inner_name, item in value.items():
            yield from _text_field_names(item, inner_name)
