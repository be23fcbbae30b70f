"""Rasters on servers: how GDAL is to read them, and how to name them without their secrets."""

import base64
import os
import re
from collections.abc import Iterable
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

TIMEOUT_S = 30
PREFIXES = {"s3": "/vsis3/", "gs": "/vsigs/", "az": "/vsiaz/"}
_NETWORK = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs)")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
# GDAL's settings, unless the user's environment has its own.
SETTINGS = {
    # GDAL's cache would outlive the run, and give the next one a replaced file's old pixels.
    "CPL_VSIL_CURL_NON_CACHED": "/vsi",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_CONNECTTIMEOUT": str(TIMEOUT_S),
    # A transfer may take any time, so long as it moves.
    "GDAL_HTTP_LOW_SPEED_TIME": str(TIMEOUT_S),
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
}
NO_SIDE_FILES = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
# Some servers, and links that are signed for GET alone, refuse HEAD.
NO_HEAD_REQUESTS = {"CPL_VSIL_CURL_USE_HEAD": "NO"}


class Answer(NamedTuple):
    """What a server says when asked for a file's first byte."""

    status: int | None  # None if it cannot be reached
    reason: str
    extent: str | None = None
    etag: str | None = None
    modified: str | None = None


def is_url(given: Any) -> bool:
    """Whether this is a URL, or one of GDAL's /vsi paths."""
    return isinstance(given, str) and bool(re.match(r"(?i:https?|s3|gs|az)://|/vsi\w+[/?]", given))


def gdal_path(url: str) -> str:
    if url.startswith("/vsi"):
        return url
    scheme, _, rest = url.partition("://")
    prefix = PREFIXES.get(scheme.lower())
    return prefix + rest if prefix else f"/vsicurl/{scheme.lower()}://{rest}"


def is_remote(path: str) -> bool:
    return is_url(path) and bool(_NETWORK.search(gdal_path(path)))


def gdal_settings(path: str) -> dict[str, str]:
    """A local VRT may name URLs, or else local files that need their side files."""
    if is_remote(path):
        settings = SETTINGS | NO_SIDE_FILES
    else:
        settings = SETTINGS if path.lower().endswith(".vrt") else {}
    return {name: value for name, value in settings.items() if name not in os.environ}


def without_secrets(text: str) -> str:
    """A value that may end in a URL, without its password or its query, where signatures go.

    >>> without_secrets("chm=https://me:secret@example.org/chm.tif?sig=abc")
    'chm=https://example.org/chm.tif'
    """
    return re.sub(r"((?:://|/vsi)[^?]*)\?.*", r"\1", _LOGIN.sub("", text), flags=re.DOTALL)


def hiding_secrets_of(paths: Iterable[str], message: str) -> str:
    """GDAL also names a file by what follows its last slash, even if that is in the query."""
    for url in filter(is_url, paths):
        if query := url.partition("?")[2]:
            name, last = (re.split(r"[/\\]", each)[-1] for each in (without_secrets(url), url))
            message = message.replace(f"?{query}", "").replace(f"{last}, band", f"{name}, band")
    return re.sub(r"\?\S*=\S*", "", _LOGIN.sub("", message))


def fault(url: str) -> str | None:
    """Why a file could not be opened, if its server is the cause."""
    answer, place = ask(url), without_secrets(url)
    if answer is None or answer.status == 206:
        return None
    if answer.status is None:
        return f"the server of {place} does not answer. Check the address and the network."
    if answer.status == 200:
        return (
            f"the server of {place} does not send parts of files (HTTP ranges). "
            "Download the file, and give its path."
        )
    hint = "the address" if answer.status == 404 else "your access, and that the link is still good"
    return f"{place} answers {answer.status} {answer.reason}. Check {hint}."


def ask(url: str) -> Answer | None:
    """None unless the URL is of HTTP."""
    address = url.removeprefix("/vsicurl/")
    if not re.match(r"(?i)https?://", address):
        return None
    try:
        with urlopen(_first_byte(address), timeout=TIMEOUT_S) as reply:
            said = (reply.headers[name] for name in ("Content-Range", "ETag", "Last-Modified"))
            return Answer(reply.status, reply.reason, *said)
    except HTTPError as error:
        with error:
            return Answer(error.code, error.reason)
    except (OSError, HTTPException, ValueError) as error:
        return Answer(None, type(error).__name__)


def _first_byte(address: str) -> Request:
    parts = urlsplit(address)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers={"Range": "bytes=0-0"})
    if login:
        key = base64.b64encode(unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {key}")
    return request
