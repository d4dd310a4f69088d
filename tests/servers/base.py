"""What the servers share: faults, delays, counters, and a file served by range."""

import gzip
import re
import ssl
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from clipfeed.storage import hosts, memo, retry


class Server(ThreadingHTTPServer):
    """Each request takes the next of `faults`, or else `always`. A fault is None, a status such as "503", or:

    "reset"       close without an answer        "drop"        close halfway through the body
    "stall"       never answer                   "stall body"  stop halfway through the body
    "trickle"     send a byte now and then
    """

    request_queue_size = 512

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.faults, self.always = [], None
        self.ranges = True  # whether the Range header is heeded
        self.longest_range = None
        self.hidden_headers = set()  # without Content-Length, the body is chunked
        self.gzip = False
        self.delay = 0  # seconds before each answer
        self.headers = {}  # added to each answer
        self.intercept = lambda request: None  # may give (status, headers, body) in place of the answer
        self.in_flight = self.most_in_flight = 0
        self.requests = []  # (method, path, headers)
        self.bytes_sent = 0
        self.stalled, self.resume = threading.Event(), threading.Event()
        self.lock = threading.Lock()

    def reset_counts(self):
        self.requests, self.bytes_sent, self.most_in_flight = [], 0, 0

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], ConnectionError | ssl.SSLError):  # clients may hang up
            super().handle_error(request, address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        with server.lock:
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            self.respond()
        finally:
            with server.lock:
                server.in_flight -= 1

    do_HEAD = do_GET

    def respond(self):
        server = self.server
        with server.lock:
            server.requests.append((self.command, self.path, self.headers))
            fault = server.faults.pop(0) if server.faults else server.always
        if server.delay:
            time.sleep(server.delay)
        if fault == "stall":
            self.stall()
        if fault in ("stall", "reset"):
            self.close_connection = True
            return
        failure = (int(fault), {}, b"") if fault and fault.isdigit() else None
        status, headers, body = failure or server.intercept(self) or self.answer()
        headers = {"Content-Length": len(body), **headers, **server.headers}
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

    def file(self, path):
        server = self.server
        if not path.is_file():
            return 404, {}, b"not here"
        size, headers = path.stat().st_size, {"ETag": etag(path)}
        if server.gzip:
            return 200, {**headers, "Content-Encoding": "gzip"}, gzip.compress(path.read_bytes(), 1)
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if self.command == "HEAD":
            return 200, {**headers, "Content-Length": size}, b""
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


def etag(path):
    return f'"{path.stat().st_mtime_ns}"'


@contextmanager
def running(handler, folder, tls=None):
    with (
        Server(handler) as server,
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory() as cache,
    ):
        server.folder = Path(folder)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
            server.url = server.endpoint = server.url.replace("http", "https")
        memo.forget()  # an earlier server may have had this port
        patch.setattr(hosts, "_named", hosts._named - {server.url})
        patch.setenv("CLIPFEED_CACHE_DIR", cache)
        patch.setattr(retry, "FIRST_PAUSE", 0.001)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server, patch
        finally:
            server.resume.set()
            server.shutdown()
