"""A proxy on loopback in front of a real service, which spoils the answers that a test tells it to."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@contextmanager
def relay(target, spoil):
    """Yield the proxy's URL. `spoil(response)` returns the response to pass on, or None to hang up instead."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = spoil(http.request(self.command, self.path, headers=dict(self.headers), content=body))
            if answer is not None:
                self.send_response(answer.status_code)
                for name, value in answer.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST = do_PUT = forward

        def log_message(self, *_):
            pass

    with (
        httpx.Client(base_url=target, trust_env=False, timeout=60) as http,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def first_of_each(spoil):
    """Spoil only the first answer to each method and path."""
    seen = set()

    def once(response):
        request = response.request.method, response.request.url.path
        if request in seen:
            return response
        seen.add(request)
        return spoil(response)

    return once
