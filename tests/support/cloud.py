"""gcp-storage-emulator and moto on loopback, behind a front that pages, counts and fails on request."""

import contextlib
import http.client
import http.server
import json
import logging
import os
import re
import secrets
import tempfile
import threading
import urllib.parse

import pytest

from tests.support.cases import CASES
from tests.support.network import free_port, loopback_only
from transforms import storage

BUCKET = "bucket"
PAGE_SIZE = 7
_MADE_UP_LOGIN = {"type": "authorized_user", "expiry": "2999-01-01T00:00:00Z"} | dict.fromkeys(
    ["token", "refresh_token", "client_id", "client_secret"], "test"
)


class Front(http.server.ThreadingHTTPServer):
    """`intercept(method, path)` may return its own answer as (status, body[, headers]), or "drop" or "cut"."""

    request_queue_size = 256

    def __init__(self, scheme, backend_port):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.scheme, self.backend_port = scheme, backend_port
        self.one_at_a_time = threading.Lock()  # neither emulator is safe under threads
        self.reset()

    def reset(self):
        self.intercept = lambda method, path: None
        self.requests = []
        self.connections = 0

    def folder(self):
        return f"{self.scheme}://{BUCKET}/{secrets.token_hex(4)}"

    def upload_case(self, job, local):
        """Makes a job's tiny input in the folder `local`, and gives its options with the paths in the bucket."""
        options, folder = CASES[job](local), self.folder()
        for file in local.parent.rglob("*"):
            if file.is_file():
                storage.write(f"{folder}/{file.relative_to(local.parent)}", file.read_bytes())
        return {name: str(value).replace(str(local.parent), folder) for name, value in options.items()}

    def snapshot(self, folder, key=""):
        """Like `tests.support.snapshot`."""
        files = {}
        for page in storage.store_for(folder).list_folder(f"{folder}/{key}"):
            files |= {key + name: storage.read(f"{folder}/{key}{name}") for name in page.files if name != "run.json"}
            for name in page.folders:
                files |= self.snapshot(folder, f"{key}{name}/")
        return files

    def process_request(self, request, client_address):
        self.connections += 1
        super().process_request(request, client_address)

    def handle_error(self, request, client_address):
        """Clients hang up when tests make them fail."""


class _Forward(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urllib.parse.unquote(self.path)
        if "uploadType=multipart" in path:  # Cloud Storage has the name in the body
            path += " " + re.search(rb'"name": "(.*?)"', body)[1].decode()
        self.server.requests.append((self.command, path))
        fault = self.server.intercept(self.command, path)
        self.close_connection = fault in ("drop", "cut")
        if fault == "drop":
            return
        status, answer, headers = (*fault, {})[:3] if isinstance(fault, tuple) else self.ask_backend(body)
        self.send_response_only(status)
        if self.command != "HEAD":
            headers["Content-Length"] = len(answer)
        for name, value in headers.items():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer[: len(answer) // 2] if fault == "cut" else answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def ask_backend(self, body):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        path = self.path.replace("max-keys=1000", f"max-keys={PAGE_SIZE}")
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        backend = http.client.HTTPConnection("127.0.0.1", self.server.backend_port)
        with self.server.one_at_a_time, contextlib.closing(backend):
            if "ifGenerationMatch" in query and self.generation(url.path, body) != query["ifGenerationMatch"]:
                return 412, b'{"error": {"code": 412, "message": "conditionNotMet"}}', {}
            backend.request(self.command, path, body, headers)
            response = backend.getresponse()
            answer = response.read()
        if (self.server.scheme, self.command, response.status) == ("gs", "GET", 200) and url.path.endswith("/o"):
            answer = _one_page(json.loads(answer), query)
        return response.status, answer, dict(response.getheaders())

    def generation(self, path, body):
        """The emulator ignores `ifGenerationMatch`. As Cloud Storage documents it, 0 stands for no object."""
        name = path.partition("/o/")[2] or urllib.parse.quote(re.search(rb'"name": "(.*?)"', body)[1], safe="")
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.backend_port)) as backend:
            backend.request("GET", f"/storage/v1/b/{BUCKET}/o/{name}")
            response = backend.getresponse()
            return str(json.load(response)["generation"]) if response.status == 200 else "0"

    def log_message(self, *args):
        pass


def _one_page(listing, query):
    """The emulator lists everything at once, and ignores `startOffset`."""
    names = sorted([item["name"] for item in listing["items"]] + listing["prefixes"])
    start = query.get("startOffset", "")
    names = [
        name
        for name in names
        if name > query.get("pageToken", "") and (name >= start or (name.endswith("/") and start.startswith(name)))
    ]
    page = names[: min(PAGE_SIZE, int(query.get("maxResults", PAGE_SIZE)))]
    answer = {
        "items": [item for item in listing["items"] if item["name"] in page],
        "prefixes": [prefix for prefix in listing["prefixes"] if prefix in page],
    }
    if len(names) > len(page):
        answer["nextPageToken"] = page[-1]
    return json.dumps(answer).encode()


@contextlib.contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://localhost:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


@contextlib.contextmanager
def object_store(scheme):
    """An empty bucket, which this process and its children reach through the usual environment variables."""
    with loopback_only(), pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as undo:
        port = free_port()
        front = Front(scheme, port)
        url = undo.enter_context(serving(front))
        if scheme == "gs":
            from gcp_storage_emulator.server import create_server

            logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
            undo.enter_context(create_server("127.0.0.1", port, in_memory=True, default_bucket=BUCKET))
            patch.setenv("STORAGE_EMULATOR_HOST", url)
            # Without credentials, Beam spends half a minute looking for some.
            login = undo.enter_context(tempfile.NamedTemporaryFile("w"))
            print(json.dumps(_MADE_UP_LOGIN), file=login, flush=True)
            patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", login.name)
            patch.setenv("GOOGLE_CLOUD_PROJECT", "some-project")
        else:
            import boto3
            from moto.server import ThreadedMotoServer

            logging.getLogger("werkzeug").setLevel(logging.ERROR)
            moto = ThreadedMotoServer("127.0.0.1", port, verbose=False)
            moto.start()
            undo.callback(moto.stop)
            for name in [name for name in os.environ if name.startswith("AWS_") and "METADATA" not in name]:
                patch.delenv(name)
            patch.setenv("AWS_CONFIG_FILE", os.devnull)
            patch.setenv("AWS_ENDPOINT_URL", url)
            patch.setenv("AWS_ACCESS_KEY_ID", "test")
            patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
            boto3.Session().client("s3").create_bucket(Bucket=BUCKET)
        storage._object_store.cache_clear()
        undo.callback(storage._object_store.cache_clear)
        yield front
