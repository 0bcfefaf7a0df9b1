"""Run a stage in a forked worker, so that its parent can explain a crash and clean up after it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from nemo2onnx.core.errors import FINISHED_WORK_IS_KEPT, UserError, exit_on_error
from nemo2onnx.pipeline.guards.workspace_lock import is_alive

WATCH_SECONDS = 0.2


def fork_worker(label: str, driver: psutil.Process, clear_up: Callable[[], None]) -> int | None:
    """Fork a worker. Return None in the worker, and its exit status in the parent once it has ended."""
    supervisor = psutil.Process()
    # Block Ctrl-C until each process is ready for it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    if not (worker := os.fork()):
        # The supervisor handles Ctrl-C. The worker would not notice it until a long native call had returned.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_end_with, args=(driver, supervisor), daemon=True).start()
        return None
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C must not stop the cleanup.
        psutil.wait_procs(_kill_descendants(), timeout=1)
        raise
    finally:
        clear_up()
    if status == -signal.SIGKILL:
        raise UserError(
            f"{label} was killed, most likely for lack of memory. Free some and run again: {FINISHED_WORK_IS_KEPT}"
        )
    if status < 0:
        raise UserError(f"{label} ended with {signal.Signals(-status).name}. Run again: {FINISHED_WORK_IS_KEPT}")
    return status


@contextmanager
def worker_errors() -> Iterator[None]:
    """Print an error and exit at once. Libraries' exit handlers would add tracebacks when memory has run out."""
    try:
        with exit_on_error():
            yield
    except SystemExit as stop:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(stop.code if isinstance(stop.code, int) else 1)


def _end_with(*processes: psutil.Process) -> None:
    """End this worker when any of `processes` ends. Otherwise a killed build would write into the next one."""
    while all(map(is_alive, processes)):
        time.sleep(WATCH_SECONDS)
    _kill_descendants()
    os._exit(1)


def _kill_descendants() -> list[psutil.Process]:
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return descendants
