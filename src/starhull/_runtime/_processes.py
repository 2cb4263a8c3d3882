"""How processes end: a worker with its parent, and a command on a signal."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from threading import Thread, current_thread, main_thread
from typing import Any

_SECONDS_BETWEEN_CHECKS = 0.2
_STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
# `timeout` signals a process and then its group. The second must not cut the cleaning up short.
_SECONDS_TO_CLEAN_UP = 1.0


def end_with_parent(parent: int, then: Callable[..., Any] | None, arguments: Sequence[Any]) -> None:
    """Start a worker that exits when the process `parent` does, even if that one is killed.

    joblib frees its shared memory once the last worker has gone. `then` is a further initializer.
    """
    if os.name == "posix":
        Thread(target=_watch, args=(parent, os.getppid()), daemon=True).start()
    if then is not None:
        then(*arguments)


def _watch(parent: int, forked_by: int) -> None:
    # The two differ under a fork server, and if the parent ended while this worker was starting.
    with suppress(ProcessLookupError):
        while os.getppid() == forked_by:
            os.kill(parent, 0)  # Sends nothing, and fails if there is no such process.
            time.sleep(_SECONDS_BETWEEN_CHECKS)
    os._exit(1)


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Ctrl-C, SIGTERM and SIGHUP unwind the block, which removes its scratch files.

    It then raises SystemExit with the status that a shell reports for that signal.
    """
    status, last_time = 0, -inf

    def interrupt(number: int, _: object) -> None:
        nonlocal status, last_time
        if time.monotonic() - last_time > _SECONDS_TO_CLEAN_UP:
            status, last_time = 128 + number, time.monotonic()
            raise KeyboardInterrupt

    # A signal that is ignored, as under nohup, or that the caller handles, stays so.
    before = {
        number: signal.signal(number, interrupt)
        for number in (_STOP_SIGNALS if current_thread() is main_thread() else ())
        if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
    }
    try:
        yield
    except BaseException:
        if status:  # Native libraries turn the interruption into errors of their own.
            raise SystemExit(status) from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
