"""Decides which requests are downloads, and makes them to the real hub."""

from __future__ import annotations

import base64
import functools
import os
import re
import ssl
import urllib.request
from dataclasses import dataclass
from email.message import Message
from typing import IO
from urllib.parse import parse_qsl, unquote, urlencode, urljoin, urlsplit

GIVEN = urlsplit((os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/"))
ENDPOINT = GIVEN._replace(netloc=GIVEN.netloc.rpartition("@")[2]).geturl()
MOST_REDIRECTS = 10
TIMEOUT_SECONDS = 300

# Only these parts of a request go out, so that a GET is no way to upload.
READS = re.compile(r"/api/|(/[^/]+){1,3}/(resolve|raw)/")
READS_BY_POST = re.compile(r"/api/(models|datasets|spaces)(/[^/]+){1,2}/paths-info/")
QUERY_KEYS = {"blobs", "cursor", "download", "expand", "limit", "recursive"}
REQUEST_HEADERS = ("Authorization", "Content-Type", "Range", "If-Range", "If-None-Match")

# What the hub says of a file holds even if a CDN then serves it.
HUB_HEADERS = ("x-repo-commit", "x-linked-etag", "x-linked-size", "x-error-code", "x-error-message")
REPLY_HEADERS = (
    "content-length",
    "content-type",
    "content-range",
    "content-encoding",
    "accept-ranges",
    "etag",
)
OTHER_REPLY_HEADERS = ("link", "retry-after", "ratelimit", "www-authenticate")


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: IO[bytes]


def download_target(method: str, target: str, body: bytes) -> str | None:
    """The path and query to ask the hub for, or None if the request is no download."""
    path, _, query = target.partition("?")
    if ".." in unquote(path).split("/") or "-write-token" in path:
        return None
    if method == "POST":
        names_only_paths = all(
            key in ("paths", "expand") for key, _ in parse_qsl(body.decode("latin-1"), True)
        )
        is_download = bool(READS_BY_POST.match(path)) and names_only_paths
    else:
        is_download = method in ("GET", "HEAD") and bool(READS.match(path))
    query = urlencode([(key, value) for key, value in parse_qsl(query) if key in QUERY_KEYS])
    return (f"{path}?{query}" if query else path) if is_download else None


@functools.cache
def opener() -> urllib.request.OpenerDirector:
    """It follows no redirect, and takes every status as an answer."""
    context = ssl.create_default_context()  # This reads SSL_CERT_FILE and SSL_CERT_DIR.
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        path = os.environ.get(name, "")
        if os.path.isdir(path):
            context.load_verify_locations(capath=path)
        elif os.path.isfile(path):
            context.load_verify_locations(cafile=path)
    proxies = urllib.request.getproxies()
    if "all" in proxies:
        proxies = {"http": proxies["all"], "https": proxies["all"], **proxies}
    director = urllib.request.OpenerDirector()
    director.add_handler(urllib.request.ProxyHandler(proxies))
    director.add_handler(urllib.request.HTTPHandler())
    director.add_handler(urllib.request.HTTPSHandler(context=context))
    director.add_handler(urllib.request.UnknownHandler())
    return director


def fetch(method: str, target: str, asked: Message, body: bytes | None) -> Reply:
    """Follows redirects, since the job could not."""
    headers = {name: asked[name] for name in REQUEST_HEADERS if name in asked} | {"User-Agent": "memtrace"}
    if GIVEN.password:
        login = unquote(f"{GIVEN.username}:{GIVEN.password}").encode()
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    url = ENDPOINT + target
    said: dict[str, str] = {}
    for _ in range(MOST_REDIRECTS):
        if urlsplit(url)[:2] != urlsplit(ENDPOINT)[:2]:
            headers.pop("Authorization", None)  # The token is for the hub alone.
        request = urllib.request.Request(url, body, headers, method=method)
        response = opener().open(request, timeout=TIMEOUT_SECONDS)
        said = {name: response.headers[name] for name in HUB_HEADERS if name in response.headers} | said
        if response.status not in (301, 302, 303, 307, 308) or "location" not in response.headers:
            names = [name for name in (*REPLY_HEADERS, *OTHER_REPLY_HEADERS) if name in response.headers]
            return Reply(response.status, {name: response.headers[name] for name in names} | said, response)
        if "x-repo-commit" in response.headers and "etag" in response.headers and "x-linked-size" in said:
            said.setdefault("x-linked-etag", response.headers["etag"])
        if method == "HEAD" and "x-linked-size" in said and "x-linked-etag" in said:
            return Reply(200, {"content-length": said["x-linked-size"]} | said, response)
        response.close()
        url = urljoin(url, response.headers["location"])
    raise OSError("too many redirects")
