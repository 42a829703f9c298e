"""Does jobs on one device. `python -m seedwise.worker` is a local worker process."""

WITHOUT_TORCH = "--without-torch"  # the flag for a worker none of whose jobs needs torch
