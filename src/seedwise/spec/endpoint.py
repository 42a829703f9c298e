"""Checks on what names an endpoint and its key. No message repeats a value: it may be a secret."""

import re
from urllib.parse import urlsplit


def checked_address(address: str) -> str:
    try:
        parts = urlsplit(address)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or re.search(r"\s", address):
        raise ValueError('give the API\'s whole address, such as "http://127.0.0.1:8080/v1"')
    if parts.username is not None or parts.query or parts.fragment:
        raise ValueError(
            "the address is stored with the results, so it can hold no login and nothing after "
            "a ? or #. Put a key in a variable, and name that in `api_key_env`"
        )
    return address.rstrip("/").removesuffix("/chat/completions")


def checked_variable(name: object) -> object:
    if name is not None and not (isinstance(name, str) and re.fullmatch("[A-Z_][A-Z0-9_]*", name)):
        raise ValueError(
            'give the name of an environment variable, in capitals, such as "MY_KEY". '
            "Never write the key itself in a study file"
        )
    return name
