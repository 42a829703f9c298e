"""Converts a text file's bytes to UTF-8."""

import logging

from seedwise.errors import DataError

log = logging.getLogger(__name__)

_ADVICE = "UTF-8, or name its encoding (`encoding` in the set's [data] table, or --encoding)."
# These use only ASCII bytes, so any text with an escape character could be mistaken for them.
_SEVEN_BIT = ("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext")


def as_utf8(data: bytes, source: str, encoding: str | None = None) -> bytes:
    """Convert to UTF-8 without a byte-order mark, and warn if the encoding had to be guessed."""
    if encoding is None:
        import chardet

        guess = chardet.detect(
            data,
            max_bytes=len(data) + 1,
            prefer_superset=True,
            # What Windows and macOS save. With DOS code pages too, a lone ” is read as ö.
            encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC,
            exclude_encodings=_SEVEN_BIT,
        )
        encoding = guess["encoding"] or "utf-8"
        if not (encoding.lower().startswith("utf") or data.isascii()):
            log.warning(
                f"{source} is not UTF-8; it was read as {encoding}. If that is wrong, "
                f"save it as {_ADVICE}"
            )
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = data[: getattr(error, "start", 0)].decode(encoding, "replace").count("\n") + 1
        raise DataError(
            f"{source}, line {line}: this is not text in {encoding}. Save it as {_ADVICE}"
        ) from None
