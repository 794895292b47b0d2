"""Keeps the library's long calls open to Ctrl-C."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ridge._structs import ridge_progress

# Takes what is being done, how much of it is done, and the total, which is 0 if unknown.
Progress = Callable[[str, int, int], object]

# A signal that another thread received wakes nobody, so no wait is longer than this.
POLL_MS = 50


def interruptible(call: Callable[[Any], object], progress: Progress | None = None) -> None:
    """Runs `call`, which takes a ridge_progress, on a thread. An exception here, such as Ctrl-C's, cancels it."""
    reports: queue.SimpleQueue[tuple[str, int, int] | None] = queue.SimpleQueue()
    failures: list[Exception] = []
    cancelled, ended = threading.Event(), threading.Event()

    def report(task: bytes, done: int, total: int, _user: object) -> bool:
        if progress:
            reports.put((task.decode(), done, total))
        return cancelled.is_set()

    def work() -> None:
        try:
            call(ridge_progress(report))
        except Exception as failure:
            failures.append(failure)
        finally:
            ended.set()
            reports.put(None)

    worker = threading.Thread(target=work, name="ridge")
    try:
        worker.start()
        while True:
            with suppress(queue.Empty):
                if (news := reports.get(timeout=POLL_MS / 1000)) is None:
                    break
                if progress:
                    progress(*news)
    finally:
        cancelled.set()
        while worker.is_alive() and not ended.wait(POLL_MS / 1000):
            pass
    if failures:
        raise failures.pop()


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """One line on standard error, if that is a terminal and the work lasts."""
    terminal = sys.stderr is not None and sys.stderr.isatty()
    due = time.monotonic() + 0.5
    drawn = False

    def draw(task: str, done: int, total: int) -> None:
        nonlocal due, drawn
        if terminal and time.monotonic() >= due:
            due, drawn = time.monotonic() + 0.1, True
            label = "".join(filter(str.isprintable, task))[:60]
            print(f"\r\033[K{label}", f"{done / total:.0%}" if total else "", end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if drawn:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
