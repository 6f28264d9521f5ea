"""Loopback stand-ins: as much of Azure's Blob service as Timbercube uses, and a store that refuses everybody."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from infra.services import HOST


@contextmanager
def serving(handler, **state):
    """The URL of a server. Its handlers find `state` on `self.server`."""
    with ThreadingHTTPServer((HOST, 0), handler, bind_and_activate=False) as server:
        vars(server).update(state, request_queue_size=128)
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Refusing(Handler):
    """Answers every request with the server's `refusal`: a status, a body and headers."""

    def do_GET(self):
        self.reply(*self.server.refusal)

    do_HEAD = do_GET


class Blobs(Handler):
    """Keeps the server's `blobs` by their path, `/account/container/name`."""

    @property
    def blob(self):
        return unquote(urlsplit(self.path).path)

    def do_PUT(self):
        body, source = self.rfile.read(int(self.headers["Content-Length"])), self.headers["x-ms-copy-source"]
        self.server.blobs[self.blob] = self.server.blobs[unquote(urlsplit(source).path)] if source else body
        self.reply(202 if source else 201)

    def do_DELETE(self):
        self.reply(404 if self.server.blobs.pop(self.blob, None) is None else 202)

    def do_GET(self):
        query, data = dict(parse_qsl(urlsplit(self.path).query)), self.server.blobs.get(self.blob)
        if query.get("comp") == "list":
            listing = "".join(self._entries(query.get("prefix", ""), "delimiter" in query))
            name = self.blob.rpartition("/")[2]
            page = f'<EnumerationResults ContainerName="{name}"><Blobs>{listing}</Blobs></EnumerationResults>'
            return self.reply(200, page.encode(), {"Content-Type": "application/xml"})
        if data is None:
            return self.reply(404, b"", {"x-ms-error-code": "BlobNotFound"})
        about = {"ETag": _tag(data), "x-ms-blob-type": "BlockBlob"}
        if not (wanted := self.headers["x-ms-range"]):
            return self.reply(200, data, about)
        first, last = map(int, wanted.removeprefix("bytes=").split("-"))
        piece = data[first : last + 1]
        about["Content-Range"] = f"bytes {first}-{first + len(piece) - 1}/{len(data)}"
        return self.reply(206 if piece else 416, piece, about)

    do_HEAD = do_GET

    def _entries(self, prefix, by_folder):
        folders = set()
        for path, data in sorted(self.server.blobs.copy().items()):
            if not (name := path.removeprefix(f"{self.blob}/")).startswith(prefix):
                continue
            if by_folder and (end := name.find("/", len(prefix))) >= 0:
                folders.add(name[: end + 1])
            else:
                about = f"<Etag>{_tag(data)}</Etag><Content-Length>{len(data)}</Content-Length>"
                about += "<BlobType>BlockBlob</BlobType>"
                yield f"<Blob><Name>{escape(name)}</Name><Properties>{about}</Properties></Blob>"
        yield from (f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>" for name in sorted(folders))


def _tag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'
