"""Start Ray on this machine or join a cluster, without Ray contacting any other host."""

import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from nemo2onnx.core.errors import UserError

LOCAL = "local"
AUTO = "auto"
CONNECT_SECONDS = 5
OBJECT_STORE_BYTES = 200 << 20  # It can be small, because only paths and results pass through it.
# The system limits the length of a socket's path, and Ray adds this much to the path of its scratch folder.
SOCKET_SUBPATH = "/ray-12345678/session_2000-01-01_00-00-00_000000_1234567/sockets/plasma_store"
SCRATCH_BYTES = (107 if sys.platform == "linux" else 103) - len(SOCKET_SUBPATH)


def check_ray(address: str) -> None:
    """Raise a UserError if Ray cannot be used at `address`. Ray itself would retry a dead address for minutes."""
    if not find_spec("ray"):
        raise UserError("--ray needs Ray. Install it with: pip install 'nemo2onnx[ray]'")
    if address == LOCAL:
        scratch_folder()
    elif address != AUTO:
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 1 << 16) or "/" in host:
            raise UserError(f"--ray takes HOST:PORT, `{AUTO}` or nothing, not {address!r}.")
        try:
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        except OSError as error:
            raise UserError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from error


def scratch_folder() -> Path:
    """Return the folder in which a local Ray keeps its sockets and logs."""
    chosen = os.environ.get("RAY_TMPDIR")
    folder = Path(chosen or tempfile.gettempdir()).absolute()
    if len(bytes(folder)) <= SCRATCH_BYTES:
        return folder
    if chosen:
        raise UserError(f"RAY_TMPDIR is too long for Ray's sockets. Choose a path of {SCRATCH_BYTES} bytes at most.")
    return Path("/tmp")


@contextmanager
def ray_session(address: str) -> Iterator[None]:
    check_ray(address)
    # Ray reads these on import. Despite its name, the first one also works on Linux: new nodes bind to loopback, and
    # nothing asks for a route to a public DNS server. A driver that joins a cluster takes its own node's address.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    os.environ.setdefault("RAY_DATA_LOG_LEVEL", "CRITICAL")
    if address == LOCAL:  # A token is needed, because other users of this machine can reach loopback too.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray's messages about lost workers would spoil --json.
        options = _local_options(stack) if address == LOCAL else {}
        stack.callback(ray.shutdown)
        try:
            # Even with the dashboard and statistics off, this server would query the clouds' metadata addresses.
            with patch("ray._private.node.Node.start_api_server"):
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise UserError(
                f"Cannot use Ray at {address}: {str(error).strip().splitlines()[0]}\n"
                f"A cluster must run Ray {ray.__version__}, and this machine must be one of its nodes."
            ) from error
        yield


def _local_options(stack: ExitStack) -> dict[str, Any]:
    folder = scratch_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix="ray-", dir=folder, ignore_cleanup_errors=True)
    except OSError as error:
        raise UserError(f"Ray cannot write to {folder}: {error.strerror}. Set RAY_TMPDIR to another folder.") from error
    return {
        "include_dashboard": False,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # Otherwise Ray would query a cloud's metadata address to look for one.
        "object_store_memory": OBJECT_STORE_BYTES,
        "_temp_dir": stack.enter_context(scratch),
    }
