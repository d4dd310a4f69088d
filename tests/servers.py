"""Real servers on loopback, with faults on request.

    with serve_http(folder) as server:        # server.url + "/clip.mp4"
        server.faults += ["503", "drop"]      # the next two requests fail
    with serve_s3(folder) as server:          # server.url is "s3://BUCKET"; the same faults and counters

Both point CLIPFEED_CACHE_DIR at a temporary folder and shorten the pauses between retries.
"""

import gzip
import html
import http.client
import logging
import re
import sys
import tempfile
import threading
import uuid
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import fsspec
import pytest

from clipfeed.storage import retry


class Server(ThreadingHTTPServer):
    """Each request takes the next of `faults`, or else `always`. A fault is None, a status such as "503", or:

    "reset"       close without an answer        "drop"        close halfway through the body
    "stall"       never answer                   "stall body"  stop halfway through the body
    "trickle"     send a byte now and then
    """

    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.faults, self.always = [], None
        self.ranges = True  # whether the Range header is heeded
        self.longest_range = None
        self.hidden_headers = set()  # without Content-Length, the body is chunked
        self.gzip = False
        self.requests = []  # (method, path, headers)
        self.bytes_sent = 0
        self.stalled, self.resume = threading.Event(), threading.Event()
        self.lock = threading.Lock()

    def reset_counts(self):
        self.requests, self.bytes_sent = [], 0

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # clients may hang up
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        with server.lock:
            server.requests.append((self.command, self.path, self.headers))
            fault = server.faults.pop(0) if server.faults else server.always
        if fault == "stall":
            self.stall()
        if fault in ("stall", "reset"):
            self.close_connection = True
            return
        status, headers, body = (int(fault), {}, b"") if fault and fault.isdigit() else self.answer()
        headers = {"Content-Length": len(body), **headers}
        if chunked := "Content-Length" in server.hidden_headers:
            headers["Transfer-Encoding"] = "chunked"
        self.send_response(status)
        for name in headers.keys() - server.hidden_headers:
            self.send_header(name, headers[name])
        self.end_headers()
        if self.command == "GET":
            if chunked:
                body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
            self.send_body(body, fault)

    do_HEAD = do_GET

    def send_body(self, body, fault):
        if fault == "trickle":
            while body and not self.server.resume.wait(0.02):
                self.wfile.write(body[:1])
                body = body[1:]
        if fault in ("drop", "stall body"):
            body, self.close_connection = body[: len(body) // 2], True
        with self.server.lock:
            self.server.bytes_sent += len(body)
        self.wfile.write(body)
        if fault == "stall body":
            self.stall()

    def stall(self):
        self.server.stalled.set()
        self.server.resume.wait()


class _Files(_Handler):
    def answer(self):
        server, name = self.server, urlsplit(self.path).path
        path = server.folder / unquote(name).lstrip("/")
        if path.is_dir():
            if not name.endswith("/"):
                return 301, {"Location": name + "/"}, b""
            names = ["../", *(quote(child.name) + "/" * child.is_dir() for child in path.iterdir())]
            page = "".join(f'<a href="{html.escape(link)}">link</a>' for link in [*names, "?C=N;O=D"])
            return 200, {"Content-Type": "text/html"}, page.encode()
        if not path.is_file():
            return 404, {}, b"not here"
        size, headers = path.stat().st_size, {"ETag": f'"{path.stat().st_mtime_ns}"'}
        if server.gzip:
            return 200, {**headers, "Content-Encoding": "gzip"}, gzip.compress(path.read_bytes(), 1)
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not span or not server.ranges:
            return 200, headers, path.read_bytes()
        start = int(span[1])
        stop = min(int(span[2] or size) + 1, size, start + (server.longest_range or size))
        if start >= size:
            return 416, {**headers, "Content-Range": f"bytes */{size}"}, b""
        with path.open("rb") as file:
            file.seek(start)
            return (
                206,
                {**headers, "Content-Range": f"bytes {start}-{stop - 1}/{size}"},
                file.read(stop - start),
            )


class _BeforeMoto(_Handler):
    def answer(self):
        headers = {
            name: value for name, value in self.headers.items() if self.server.ranges or name != "Range"
        }
        connection = http.client.HTTPConnection("127.0.0.1", _moto_port())
        try:
            connection.request(self.command, self.path, headers=headers)
            response = connection.getresponse()
            own = ("Connection", "Server", "Date", "Transfer-Encoding")
            kept = {name: value for name, value in response.getheaders() if name.title() not in own}
            return response.status, {name.title(): value for name, value in kept.items()}, response.read()
        finally:
            connection.close()


@contextmanager
def _running(handler):
    with (
        Server(handler) as server,
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory() as cache,
    ):
        patch.setenv("CLIPFEED_CACHE_DIR", cache)
        patch.setattr(retry, "FIRST_PAUSE", 0.001)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server, patch
        finally:
            server.resume.set()
            server.shutdown()


@contextmanager
def serve_http(folder):
    """Serves the folder as it is at each request, with pages that list folders."""
    with _running(_Files) as (server, _):
        server.folder = Path(folder)
        yield server


@cache
def _moto_port():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    return moto.get_host_and_port()[1]


@contextmanager
def serve_s3(folder):
    """Uploads the folder to a new bucket. `server.put(key, data)` adds or replaces an object."""
    import boto3

    with _running(_BeforeMoto) as (server, patch):
        keys = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        # Child processes read the variable; this one has already loaded fsspec's configuration.
        for name, value in {
            **keys,
            "AWS_EC2_METADATA_DISABLED": "true",
            "FSSPEC_S3_ENDPOINT_URL": server.endpoint,
        }.items():
            patch.setenv(name, value)
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": server.endpoint})

        bucket = uuid.uuid4().hex
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{_moto_port()}")
        client.create_bucket(Bucket=bucket)
        server.url = f"s3://{bucket}"
        server.put = lambda key, data: client.put_object(Bucket=bucket, Key=key, Body=data)
        for path in Path(folder).rglob("*"):
            if path.is_file():
                server.put(path.relative_to(folder).as_posix(), path.read_bytes())
        yield server
