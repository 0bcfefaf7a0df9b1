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
from typing import Any
from unittest.mock import patch

from nemo2onnx.errors import UserError

LOCAL, AUTO = "local", "auto"
CONNECT_SECONDS = 5
OBJECT_STORE_BYTES = 200 << 20  # only paths and results pass through it


def check_ray(address: str) -> None:
    """Ray itself would try a dead address for minutes."""
    if not find_spec("ray"):
        raise UserError("--ray needs Ray. Install it with: pip install 'nemo2onnx[ray]'")
    if address not in (LOCAL, AUTO):
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 1 << 16) or "/" in host:
            raise UserError(f"--ray takes HOST:PORT, `{AUTO}` or nothing, not {address!r}.")
        try:
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        except OSError as error:
            raise UserError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from error


@contextmanager
def ray_session(address: str) -> Iterator[None]:
    check_ray(address)
    # Ray reads these on import. Despite its name, the first one also works on Linux: new nodes bind to loopback, and
    # nothing asks for a route to a public DNS server. A driver that joins a cluster takes its own node's address.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    os.environ.setdefault("RAY_DATA_LOG_LEVEL", "CRITICAL")
    if address == LOCAL:  # other users of this machine can reach loopback too
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints news of lost workers, which would spoil --json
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
    return {
        "include_dashboard": False,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # finding one would also query a metadata address
        "object_store_memory": OBJECT_STORE_BYTES,
        "_temp_dir": stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)),
    }
