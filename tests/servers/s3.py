"""Two servers that play S3: moto, which others wrote, and a light one that serves a folder."""

import http.client
import logging
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import fsspec

from tests.servers.base import Handler, etag, running


class _BeforeMoto(Handler):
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


class _Bucket(Handler):
    def answer(self):
        address = urlsplit(self.path)
        if key := unquote(address.path).lstrip("/").partition("/")[2]:
            status, headers, body = self.file(self.server.folder / key)
            code = {404: "NoSuchKey", 416: "InvalidRange"}.get(status)
            return status, headers, f"<Error><Code>{code}</Code></Error>".encode() if code else body
        return 200, {}, self.page(dict(parse_qsl(address.query))).encode()

    def page(self, query):
        """ListObjectsV2, whose token here is the last name of the page before."""
        folder, prefix = self.server.folder, query.get("prefix", "")
        names = set()
        for path in folder.rglob("*"):
            if (key := path.relative_to(folder).as_posix()).startswith(prefix) and path.is_file():
                cut = key.find("/", len(prefix)) + 1 if query.get("delimiter") else 0
                names.add(key[:cut] if cut else key)
        left = sorted(name for name in names if name > unquote(query.get("continuation-token", "")))
        page = left[: min(self.server.page_size, int(query.get("max-keys", 1000)))]
        items = [
            f"<CommonPrefixes><Prefix>{quote(name)}</Prefix></CommonPrefixes>"
            if name.endswith("/")
            else f"<Contents><Key>{quote(name)}</Key><Size>{(folder / name).stat().st_size}</Size>"
            f"<ETag>{etag(folder / name)}</ETag></Contents>"
            for name in page
        ]
        if more := len(page) < len(left):
            items.append(f"<NextContinuationToken>{quote(page[-1])}</NextContinuationToken>")
        return (
            f"<ListBucketResult><EncodingType>url</EncodingType><KeyCount>{len(page)}</KeyCount>"
            f"<IsTruncated>{str(more).lower()}</IsTruncated>{''.join(items)}</ListBucketResult>"
        )


@contextmanager
def _as_s3(handler, folder):
    with running(handler, folder) as (server, patch):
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
        server.url = f"s3://{uuid.uuid4().hex}"
        yield server


@contextmanager
def serve_bucket(folder):
    """Serves the folder as it is at each request. A page of a listing has `server.page_size` names."""
    with _as_s3(_Bucket, folder) as server:
        server.page_size = 1000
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

    with _as_s3(_BeforeMoto, folder) as server:
        bucket = server.url.removeprefix("s3://")
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{_moto_port()}")
        client.create_bucket(Bucket=bucket)
        server.put = lambda key, data: client.put_object(Bucket=bucket, Key=key, Body=data)
        for path in Path(folder).rglob("*"):
            if path.is_file():
                server.put(path.relative_to(folder).as_posix(), path.read_bytes())
        yield server
