"""Downloads that resume after an interruption and are checked against a pinned hash."""

import hashlib
import sys
import time
from collections.abc import Mapping
from http import HTTPStatus
from itertools import chain
from pathlib import Path

import huggingface_hub
import requests
from huggingface_hub.errors import OIDCError
from huggingface_hub.utils import get_token_to_send, parse_ratelimit_headers  # type: ignore[attr-defined]
from tqdm import tqdm

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import describe_substitute

CHUNK_BYTES = 64 * 1024
TIMEOUT_SECONDS = (15, 60)  # To connect, and between two reads.
RETRY_WAITS_SECONDS = (1, 2, 4)
LONGEST_WAIT_SECONDS = 301  # the hub counts requests in windows of five minutes
HUB_REFUSALS = {
    "RevisionNotFound": "the model has no such revision",
    "EgressLimitReached": "the hub's limit on downloaded bytes is reached",
}


class NotFound(UserError):
    """The server has no such file."""


class _Refused(UserError):
    """The server wants credentials, or does not accept those that were sent."""


class _Interrupted(Exception):
    """A failure that another attempt may get past."""

    def __init__(self, cause: str, retry_after: int = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def fetch(
    url: str,
    destination: Path,
    *,
    checksum: str | None,
    advice: str,
    repin: str = "",
    headers: Mapping[str, str] | None = None,
) -> Path:
    """Download `url` unless `destination` exists, then check it against `checksum` ("sha256:HEX" or "md5:HEX").

    `advice` ends the message when the file cannot be had, and `repin` when its hash is not the pinned one.
    """
    if checksum is not None and not checksum.lower().startswith(("sha256:", "md5:")):
        raise UserError(f"The checksum of {destination.name} is {checksum!r}. Write it as sha256:HEX or md5:HEX.")
    if not destination.exists():
        part = destination.with_name(destination.name + ".part")
        try:
            destination.parent.mkdir(parents=True, exist_ok=True)
            _download_with_retries(url, part, headers or {}, advice)
            part.replace(destination)
        except requests.RequestException as error:
            raise UserError(f"Cannot download {url}: {error}\n{advice}") from error
        except OSError as error:
            raise UserError(
                f"Cannot write {part}: {error.strerror}. Put that right and run again to resume.\n{advice}"
            ) from error
    if checksum is not None:
        _verify(destination, checksum.lower(), repin)
    return destination


def fetch_from_hub(
    repo: str, revision: str, filename: str, folder: Path, *, checksum: str | None, advice: str, repin: str = ""
) -> Path:
    """Download a file of a Hugging Face model into `folder/repo/revision/filename`."""
    destination = folder / repo / revision / filename
    try:
        url = huggingface_hub.hf_hub_url(repo, filename, revision=revision)
    except ValueError as error:
        raise UserError(f"{repo!r} is not a Hugging Face model id. Write it as OWNER/NAME.") from error
    if destination.exists():  # return early, because getting a token may need the network
        return fetch(url, destination, checksum=checksum, advice=advice, repin=repin)
    if huggingface_hub.is_offline_mode():
        raise UserError(f"HF_HUB_OFFLINE is set and {destination} is not there. Unset it to download.\n{advice}")
    try:
        # requests drops this header on a redirect to another host or port, such as the hub's CDN.
        headers = {"Authorization": f"Bearer {token}"} if (token := get_token_to_send(None)) else {}
        return fetch(url, destination, checksum=checksum, advice=advice, repin=repin, headers=headers)
    except OIDCError as error:
        raise UserError(f"HF_OIDC_RESOURCE is set, but gives no token: {error}") from error
    except _Refused as error:
        refusal = str(error).partition("\n")[0]
        page = url.partition("/resolve/")[0]
        raise UserError(
            # The hub answers alike for a gated, a private and a misspelt model.
            f"{refusal} Check the id, accept any licence at {page}, and set HF_TOKEN to a token of that account."
            f"\n{advice}"
        ) from error


def _download_with_retries(url: str, part: Path, headers: Mapping[str, str], advice: str) -> None:
    waits = iter(RETRY_WAITS_SECONDS)
    furthest = _size(part)
    while True:
        try:
            _download_once(url, part, headers, advice)
            return
        except _Interrupted as error:
            # A large download over a poor link is cut many times, so any progress resets the count of retries.
            if _size(part) > furthest:
                waits = iter(RETRY_WAITS_SECONDS)
                furthest = _size(part)
            wait = next(waits, None)
            if wait is None:
                raise UserError(f"Cannot download {url}: {error}. Run again to resume.\n{advice}") from error
            wait = min(max(wait, error.retry_after), LONGEST_WAIT_SECONDS)
            if error.retry_after:
                print(f"The server asks for a pause. Trying again in {wait} s.", file=sys.stderr)
            time.sleep(wait)


def _download_once(url: str, part: Path, headers: Mapping[str, str], advice: str) -> None:
    # A range counts bytes as sent, so the body must not be compressed on the way.
    request_headers = {**headers, "Accept-Encoding": "identity"}
    if _size(part):
        request_headers["Range"] = f"bytes={_size(part)}-"
    try:
        # Without an `auth`, requests would replace the token by a login from ~/.netrc.
        auth = (lambda request: request) if "Authorization" in request_headers else None
        with requests.get(url, headers=request_headers, auth=auth, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and _size(part):
                if _whole_size(response) != _size(part):
                    part.unlink()
                    raise _Interrupted("the partial file does not fit the one on the server")
                return
            _check_status(response, url, advice)
            _save_body(response, url, part, advice)
    except requests.exceptions.SSLError as error:
        raise _Interrupted("the secure connection failed (behind a proxy, set REQUESTS_CA_BUNDLE)") from error
    except (requests.ConnectionError, requests.Timeout) as error:
        raise _Interrupted("no network, or the server does not answer") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise _Interrupted("the connection was cut") from error


def _check_status(response: requests.Response, url: str, advice: str) -> None:
    status = response.status_code
    if status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise _Interrupted(f"the server is busy or failing (HTTP {status})", _requested_wait_seconds(response))
    # Callers ignore NotFound for optional files, so a missing revision or model must raise another error.
    if (code := response.headers.get("X-Error-Code")) in HUB_REFUSALS:
        raise UserError(f"Cannot download {url}: {HUB_REFUSALS[code]} (HTTP {status}).\n{advice}")
    if status == HTTPStatus.NOT_FOUND and code != "RepoNotFound":
        raise NotFound(f"{url} was not found (HTTP 404).\n{advice}")
    kind = _Refused if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND) else UserError
    raise kind(f"The server refused {url} (HTTP {status}).\n{advice}")


def _requested_wait_seconds(response: requests.Response) -> int:
    """Return how long the server asks us to wait. The hub uses `RateLimit`, and other servers `Retry-After`."""
    limit, retry_after = parse_ratelimit_headers(response.headers), response.headers.get("Retry-After", "")
    if limit and not limit.remaining:
        return limit.reset_in_seconds + 1
    return int(retry_after) if retry_after.isdecimal() else 0


def _save_body(response: requests.Response, url: str, part: Path, advice: str) -> None:
    # A server that ignores Range answers 200 with the whole file.
    resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
    start = _size(part) if resumed else 0
    if resumed and not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
        part.unlink(missing_ok=True)
        raise _Interrupted("the server sent another range than the one asked for")
    chunks = response.iter_content(CHUNK_BYTES)
    first = next(chunks, b"")
    # Check the content before writing, so that a Wi-Fi login page does not replace gigabytes already fetched.
    if start == 0 and (substitute := describe_substitute(first)):
        raise UserError(f"{url} gave {substitute} instead of the file. Check the address and any proxy.\n{advice}")
    total = _whole_size(response)
    with (
        part.open("ab" if resumed else "wb") as file,
        tqdm(desc=part.stem, initial=start, total=total, unit="B", unit_scale=True, mininterval=1) as progress,
    ):
        for chunk in chain([first], chunks):
            file.write(chunk)
            progress.update(len(chunk))
    if total is not None and _size(part) < total:
        raise _Interrupted("the connection was cut")


def _verify(path: Path, checksum: str, repin: str) -> None:
    algorithm = checksum.partition(":")[0]
    with path.open("rb") as file:
        substitute = describe_substitute(file.read(CHUNK_BYTES))
        file.seek(0)
        found = f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"
    if found == checksum:
        return
    if substitute:
        raise UserError(f"{path} is {substitute}, not the pinned file. Delete it to download anew.")
    raise UserError(
        f"{path} has checksum {found}, not the pinned {checksum}.\n"
        f"The file is kept there: delete it to download anew. {repin}".rstrip()
    )


def _whole_size(response: requests.Response) -> int | None:
    header = "Content-Length" if response.status_code == HTTPStatus.OK else "Content-Range"
    size = response.headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
