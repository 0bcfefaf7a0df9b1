"""Failures that reach users as a message instead of a traceback."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
TRY_LATER = 75  # EX_TEMPFAIL
FINISHED_WORK_IS_KEPT = "finished stages are kept."
# torch, ONNX Runtime, threads and the loader each report it in an exception of their own.
ALLOCATION_FAILURES = (
    "can't allocate memory",
    "cannot allocate memory",
    "failed to allocate memory",
    "bad_alloc",
    "memoryerror",
    "can't start new thread",
    "failed to map segment",
)


class UserError(Exception):
    """Something the user can put right. The message names the cause and the next step, in a line or two."""


class Unavailable(UserError):
    """The workspace or the machine cannot take the work now, so other builds need not be tried either."""


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in ALLOCATION_FAILURES)


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return "database or disk is full" in str(error)  # SQLite, which holds DVC's hashes


def disk_full() -> Unavailable:
    return Unavailable(f"The disk is full. Free some space and run again: {FINISHED_WORK_IS_KEPT}")


def explained(error: BaseException) -> UserError | None:
    """What to tell the user, unless `error` is a bug. A full machine is the cause, whatever was made of it since."""
    cause: BaseException | None = error
    while cause:
        if is_disk_full(cause):
            return disk_full()
        if is_out_of_memory(cause):
            return UserError(f"Out of memory. Free some and run again: {FINISHED_WORK_IS_KEPT}")
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, OSError):
        return UserError(str(error))
    return error if isinstance(error, UserError) else None


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has what it wanted, as `head` does
        os._exit(141)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except Exception as error:
        if (expected := explained(error)) is None:
            raise
        print(f"error: {expected}", file=sys.stderr)
        sys.exit(TRY_LATER if isinstance(expected, Unavailable) else 1)
