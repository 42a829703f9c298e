"""Turns the signals that ask a process to end into a flag, so that it can checkpoint first."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


class StoppedError(Exception):
    """The process was told to stop, and its work can go on later."""


class Stop(threading.Event):
    """An event that asks the work to stop, and remembers which signal set it."""

    signal: int | None = None  # the first that arrived


@contextmanager
def stop_on_signals(impatient: bool = False) -> Iterator[Stop]:
    """Yield an event that signals set. With `impatient`, a second Ctrl-C interrupts as usual."""
    stop = Stop()

    def handle(number: int, _frame: object) -> None:
        if impatient and stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.signal = stop.signal or number
        stop.set()

    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    # An ignored signal stays ignored: that is how nohup lets a study outlive its terminal.
    previous = {
        n: signal.signal(n, handle) for n in numbers if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)


def raise_if_signalled(number: int | None) -> None:
    """Raise KeyboardInterrupt or SystemExit for a signal that was held back to checkpoint."""
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    if number is not None:
        raise SystemExit(128 + number)
