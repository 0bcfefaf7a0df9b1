"""Failures that reach users as a message instead of a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something the user can put right. The message names the cause and the next step, in a line or two."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has what it wanted, as `head` does
        os._exit(141)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. Free some and run again: finished stages are kept.")
    except KeyboardInterrupt:
        sys.exit(130)
