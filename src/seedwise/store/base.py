"""What all JSON records of a study folder share. A new field needs a default."""

from typing import Annotated

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
)

from seedwise.store.outside import HASH

# Hashes become file names. The pattern keeps another person's folder from pointing outside itself.
Hash = Annotated[str, Field(pattern=f"^{HASH}$")]


class StoredRecord(BaseModel):
    # Fields from a later release of the same format survive a rewrite by this one.
    model_config = ConfigDict(extra="allow", populate_by_name=True)


def _name_for_id(value: str, info: ValidationInfo) -> object:
    """Look up a model's name when `study.json` is read. The context maps ids to names."""
    return value if info.context is None else info.context[value]


def _id_for_name(name: str, info: SerializationInfo) -> str:
    """Give a model an id when `study.json` is written. The context maps names to ids."""
    if info.context is None:
        return name
    return str(info.context.setdefault(name, f"m{len(info.context)}"))


# A field that refers to a model. `study.json` stores an id there, and each name only once.
ModelName = Annotated[str, BeforeValidator(_name_for_id), PlainSerializer(_id_for_name)]
