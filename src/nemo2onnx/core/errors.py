"""Failures that reach users as a message instead of a traceback."""

import errno
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
TRY_LATER = 75  # This is EX_TEMPFAIL of sysexits.h.
FINISHED_WORK_IS_KEPT = "finished stages are kept."
# `--traceback` sets this variable to 1. Stages and workers inherit it.
TRACEBACK_VARIABLE = "NEMO2ONNX_TRACEBACK"
# torch, ONNX Runtime, threads and the loader have no exception type for a failed allocation, so their messages are
# matched. Only the end counts, because a file's name may come before it.
ALLOCATION_FAILURE = re.compile(
    r"(DefaultCPUAllocator: can't allocate memory: you tried to allocate \d+ bytes\.( Error code 12 \([^()]*\))?"
    r"|Failed to allocate memory for requested buffer of size \d+"
    r"|Cannot allocate memory( \(12\))?"
    r"|std::bad_alloc"
    r"|can't start new thread"
    r"|failed to map segment from shared object)\s*\Z"
)


class UserError(Exception):
    """Something the user can put right. The message names the cause and the next step, in a line or two."""


class Unavailable(UserError):
    """The workspace or the machine cannot take the work now, so other builds need not be tried either."""


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno:
        return error.errno == errno.ENOMEM
    is_native = type(error) in (RuntimeError, ImportError, OSError) or type(error).__module__.startswith("onnxruntime.")
    return isinstance(error, MemoryError) or (is_native and bool(ALLOCATION_FAILURE.search(str(error))))


def ended_out_of_memory(stderr: str) -> bool:
    """Return whether another process ran out of memory, judging by the last line of its standard error."""
    kind = stderr.strip().rpartition("\n")[2].partition(":")[0]
    return kind.endswith("MemoryError") or bool(ALLOCATION_FAILURE.search(stderr))


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorname", None) == "SQLITE_FULL"  # DVC keeps its hashes in SQLite.


def disk_full() -> Unavailable:
    return Unavailable(f"The disk is full. Free some space and run again: {FINISHED_WORK_IS_KEPT}")


def as_user_error(error: BaseException) -> UserError | None:
    """Return the error to show the user, or None if `error` is a bug.

    A full disk or a lack of memory anywhere in the chain of causes is reported in place of what followed from it.
    """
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


def show_traceback(error: BaseException) -> None:
    """Print the traceback if the user asked for it. Call this wherever an error is turned into a message."""
    if os.environ.get(TRACEBACK_VARIABLE) == "1":
        traceback.print_exception(error)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn an expected error or Ctrl-C into a message and an exit status."""
    try:
        yield
    except BrokenPipeError:  # The reader stopped early, as `head` does.
        os._exit(141)
    except KeyboardInterrupt as error:
        show_traceback(error)
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except Exception as error:
        if (expected := as_user_error(error)) is None:
            raise
        show_traceback(error)
        print(f"error: {expected}", file=sys.stderr)
        sys.exit(TRY_LATER if isinstance(expected, Unavailable) else 1)
