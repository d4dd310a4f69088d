"""A server that plays the Hugging Face Hub, with a second one as its content network."""

import hashlib
import json
import os
from contextlib import contextmanager
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import fsspec

from tests.servers.base import Handler, etag, running
from tests.servers.web import serve_http

REPOSITORY = "datasets/owner/clips"


class _Hub(Handler):
    def answer(self):
        server, address = self.server, urlsplit(self.path)
        path = unquote(address.path)
        if REPOSITORY not in path or (server.is_private and not self.headers["Authorization"]):
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        _, action, revision, name = (*path.partition(REPOSITORY)[2].split("/", 3), "", "", "")[:4]
        folder = server.commits.get(revision, server.folder)
        found = folder / name
        if action == "resolve" and found.is_file():
            if found.suffix in server.in_git:  # it is not in the content network
                return self.file(found)
            # The signature holds only for the range that was asked.
            bound = f"&range={self.headers['Range']}" if self.headers["Range"] else ""
            address = f"{server.files.url}/{quote(os.path.relpath(found, server.files.folder))}"
            return 302, {"Location": f"{address}?Signature=a%2Fb%3D{bound}"}, b""
        if action == "tree" and found.is_dir():
            deep = dict(parse_qsl(address.query)).get("recursive", "").lower() == "true"
            return (
                200,
                {},
                json.dumps([self.entry(x, folder) for x in found.glob("**/*" if deep else "*")]).encode(),
            )
        if action in ("", "revision"):
            server.commits[commit := hashlib.sha1(bytes(folder)).hexdigest()] = folder
            return 200, {}, json.dumps({"id": REPOSITORY.partition("/")[2], "sha": commit}).encode()
        return 404, {"X-Error-Code": "EntryNotFound"}, b""

    def entry(self, path, folder):
        return {
            "type": "file" if path.is_file() else "directory",
            "path": path.relative_to(folder).as_posix(),
            "size": path.stat().st_size,
            "oid": etag(path).strip('"'),
        }


def refuse_other_ranges(request):
    bound = dict(parse_qsl(urlsplit(request.path).query)).get("range")
    return (403, {}, b"") if bound and bound != request.headers["Range"] else None


@contextmanager
def serve_hub(folder):
    """Serves the folder as a dataset. Its files redirect to `server.files`.

    To push a commit, set `server.folder` to a folder inside the first.
    """
    with serve_http(folder) as files, running(_Hub, folder) as (server, patch):
        patch.setitem(fsspec.config.conf, "hf", {"endpoint": server.endpoint, "token": "hf_test"})
        # Child processes read the variables; this one has already loaded fsspec's configuration.
        patch.setenv("FSSPEC_HF_ENDPOINT", server.endpoint)
        patch.setenv("FSSPEC_HF_TOKEN", "hf_test")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        server.url, server.files = f"hf://{REPOSITORY}", files
        server.commits, server.is_private, server.in_git = {}, False, ()
        files.intercept = refuse_other_ranges
        yield server
