"""A server that plays the Hugging Face Hub, with a second one as its content network."""

import json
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
        if REPOSITORY not in path:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        _, action, _, name = (*path.partition(REPOSITORY)[2].split("/", 3), "", "", "")[:4]
        found = server.folder / name
        if action == "resolve" and found.is_file():
            return 302, {"Location": f"{server.files.url}/{quote(name)}?Signature=a%2Fb%3D"}, b""
        if action == "tree" and found.is_dir():
            deep = dict(parse_qsl(address.query)).get("recursive", "").lower() == "true"
            return 200, {}, json.dumps(list(map(self.entry, found.glob("**/*" if deep else "*")))).encode()
        if action in ("", "revision"):
            return 200, {}, json.dumps({"id": REPOSITORY.partition("/")[2]}).encode()
        return 404, {"X-Error-Code": "EntryNotFound"}, b""

    def entry(self, path):
        return {
            "type": "file" if path.is_file() else "directory",
            "path": path.relative_to(self.server.folder).as_posix(),
            "size": path.stat().st_size,
            "oid": etag(path).strip('"'),
        }


@contextmanager
def serve_hub(folder):
    """Serves the folder as a dataset. Its files redirect to `server.files`."""
    with serve_http(folder) as files, running(_Hub, folder) as (server, patch):
        patch.setitem(fsspec.config.conf, "hf", {"endpoint": server.endpoint, "token": "hf_test"})
        # Child processes read the variables; this one has already loaded fsspec's configuration.
        patch.setenv("FSSPEC_HF_ENDPOINT", server.endpoint)
        patch.setenv("FSSPEC_HF_TOKEN", "hf_test")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        server.url, server.files = f"hf://{REPOSITORY}", files
        yield server
