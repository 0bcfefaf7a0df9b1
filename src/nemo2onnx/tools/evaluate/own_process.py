"""Call a function in a fresh process, which never outlives this one."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

from tqdm import tqdm

from nemo2onnx.core.errors import UserError, as_user_error


def in_own_process[Result](function: Callable[[], Result]) -> Result:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=_serve, args=(theirs,), daemon=True)
    # Ignore Ctrl-C while the worker starts. It inherits that, and so never prints a traceback for Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        worker.start()
    finally:
        signal.signal(signal.SIGINT, handler)
    theirs.close()
    try:
        ours.send(function)
        answer: Result | Exception = ours.recv()
    except EOFError, OSError:
        worker.join()
        raise UserError(_cause_of_death(worker.exitcode or 0)) from None
    finally:
        worker.kill()
        worker.join()
        ours.close()
    if isinstance(answer, Exception):
        raise answer
    return answer


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGKILL:
        return "Its worker was killed, most likely for lack of memory. Free some and run again."
    return f"Its worker ended with {signal.Signals(-status).name if status < 0 else f'status {status}'}. Run again."


def _serve(connection: Connection) -> None:
    tqdm.set_lock(threading.RLock())  # Python would warn that tqdm's default lock leaked after a kill.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        answer = connection.recv()()
    except Exception as error:
        answer = as_user_error(error) or RuntimeError(repr(error))  # Some libraries' exceptions cannot be pickled.
        answer.add_note(traceback.format_exc())
    try:
        connection.send(answer)
    except OSError:  # The parent has just ended.
        os._exit(1)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
