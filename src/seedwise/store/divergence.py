"""What to try when a run has diverged."""

from collections.abc import Iterable

from seedwise.store.records import RunRecord


def fp16_advice(records: Iterable[RunRecord | None]) -> list[str]:
    """Advise float32 if a run diverged in fp16, as large T5 models do at any learning rate."""
    diverged = [record for record in records if record and record.state == "diverged"]
    if any(machine.precision == "fp16" for record in diverged for machine in record.machines):
        return ['Training used fp16, in which some models overflow. Set precision = "float32".']
    return []
