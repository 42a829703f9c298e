"""A file's text as UTF-8, whatever it was saved in."""

import logging

from seedwise.errors import DataError

log = logging.getLogger(__name__)

_CURE = "UTF-8, or name its encoding (`encoding` in its [data] table, or --encoding)."
# These are written in ASCII's own bytes, so a text with an escape character would pass for one.
_SEVEN_BIT = ("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext")


def as_utf8(data: bytes, source: str, encoding: str | None = None) -> bytes:
    """Without a byte-order mark. A guess at the encoding is reported."""
    if encoding is None:
        import chardet

        found = chardet.detect(
            data,
            max_bytes=len(data) + 1,
            prefer_superset=True,
            # What Windows and macOS save. With DOS code pages too, a lone ” is read as ö.
            encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC,
            exclude_encodings=_SEVEN_BIT,
        )
        encoding = found["encoding"] or "utf-8"
        if not (encoding.lower().startswith("utf") or data.isascii()):
            log.warning(
                f"{source} is not UTF-8; it was read as {encoding}. If that is wrong, "
                f"save it as {_CURE}"
            )
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = data[: getattr(error, "start", 0)].decode(encoding, "replace").count("\n") + 1
        raise DataError(
            f"{source}, line {line}: this is not text in {encoding}. Save it as {_CURE}"
        ) from None
