"""Loopback servers that stand where a callback's receiver and the hub would."""

import base64
import json
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.servers import HOST, eventually

SIGNING_SECRET = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
CALLBACK_SETTINGS = {"callback_secret": SIGNING_SECRET, "allow_callbacks": HOST}


@contextmanager
def serving(respond):
    """Serve on loopback. `respond(request, body)` returns the status, the headers and the body. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            status, headers, body = respond(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


class Receiver:
    """Takes callbacks. It gives the `answers` in turn, and then 204."""

    def __init__(self):
        self.url, self.answers, self.requests = None, [], []

    def __call__(self, request, body):
        self.requests.append((dict(request.headers), body))
        return (*(self.answers.pop(0) if self.answers else (204, {})), b"")

    def verified(self, count=1):
        """Wait for that many callbacks, and return their bodies as the standard's own library accepts them."""
        eventually(lambda: len(self.requests) >= count, 120)
        for headers, body in self.requests:
            Webhook(SIGNING_SECRET).verify(body, headers)
        return [json.loads(body) for _, body in self.requests]
