"""The program that a local worker process runs: jobs in on standard input, outcomes out.

It reads its settings, answers with the devices that it sees, reads the device to use, and then
takes one job a line. It checkpoints and ends when its input closes, so it cannot outlive its owner.
"""

import gc
import json
import os
import queue
import sys
import threading
from contextlib import suppress

from seedwise.errors import SeedwiseError
from seedwise.execution.signals import stop_on_signals


def main() -> None:
    replies = os.dup(1)
    os.dup2(2, 1)  # whatever a user's loss prints must not be taken for a reply

    def reply(text: str) -> None:
        with suppress(BrokenPipeError):
            os.write(replies, f"{text}\n".encode())

    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    with stop_on_signals() as stop:

        def listen() -> None:
            for line in sys.stdin.buffer:
                lines.put(line)
            stop.set()

        def next_line() -> bytes | None:
            while not stop.is_set():
                with suppress(queue.Empty):
                    return lines.get(timeout=0.1)
            return None

        # Only now, since a Ctrl-C during these slow imports would end in a traceback.
        from seedwise.execution.job import Job
        from seedwise.execution.performing import Workplace
        from seedwise.execution.worker import Worker
        from seedwise.spec.study import ComputeSpec
        from seedwise.store.folder import Folder
        from seedwise.training import engine

        gc.freeze()  # or the collection after each run would walk all of torch
        threading.Thread(target=listen, daemon=True).start()
        if (settings := next_line()) is None:
            return
        directory, given = json.loads(settings)
        compute = ComputeSpec(**given)
        try:
            reply(json.dumps({"devices": engine.devices(compute)}))
        except SeedwiseError as error:
            reply(json.dumps({"error": str(error)}))
        if (device := next_line()) is None:
            return
        worker = Worker(Workplace(Folder(directory), compute, json.loads(device), stop))
        with engine.settled_on(json.loads(device), compute):
            while not (worker.idle and stop.is_set()):
                if (worker.idle or not lines.empty()) and (line := next_line()):
                    worker.add(Job.model_validate_json(line))
                for outcome in worker.advance():
                    reply(outcome.model_dump_json())


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # the listening thread may hold standard input, and torch is slow to unload
