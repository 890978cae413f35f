"""Loopback stand-ins for what real clouds do, and the local servers do not."""

import secrets
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.servers import HOST


class StandIn:
    """An HTTP server whose `answer` turns an `httpx.Request` into an `httpx.Response`.

    A response whose Content-Length is more than its content is cut short, as by a network.
    """

    def __init__(self, answer=None):
        stand_in, self.requests = self, []
        if answer:
            self.answer = answer

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                url = stand_in.url + self.path
                stand_in.requests.append((self.command, self.path))
                with suppress(ConnectionError, httpx.TransportError):
                    self.close_connection = True
                    response = stand_in.answer(
                        httpx.Request(self.command, url, headers=self.headers.items(), content=body)
                    )
                    response.headers.pop("Transfer-Encoding", None)
                    length = int(response.headers.setdefault("Content-Length", str(len(response.content))))
                    self.send_response_only(response.status_code)
                    for name, value in response.headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(b"" if self.command == "HEAD" else response.content)
                    self.close_connection = self.command != "HEAD" and length != len(response.content)

            do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = serve

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def s3_error(status, code, message=""):
    return httpx.Response(status, text=f"<Error><Code>{code}</Code><Message>{message}</Message></Error>")


def cut_short(response):
    return httpx.Response(
        response.status_code, headers=response.headers, content=response.content[: len(response.content) // 2]
    )


class CloudS3(StandIn):
    """A front for a real S3 server, which it can stand for in a deployment.

    Its clients read a session token from a credentials file, as if a sidecar kept it there. `quirk(request)` may
    return a response in place of the server's, which `forward(request)` fetches.
    """

    def __init__(self, s3):
        super().__init__()
        self.server, self.client, self.new_bucket = s3, s3.client, s3.new_bucket
        self.quirk = lambda request: None
        self._folder = tempfile.TemporaryDirectory(prefix="onnxmill-credentials-")
        self.credentials_file = Path(self._folder.name, "credentials")
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_SHARED_CREDENTIALS_FILE": str(self.credentials_file),
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        keys = Credentials(s3.environment["AWS_ACCESS_KEY_ID"], s3.environment["AWS_SECRET_ACCESS_KEY"])
        self._signer = S3SigV4Auth(keys, "s3", "us-east-1")
        self._http = httpx.Client(trust_env=False, verify=False, timeout=60)
        self.renew_credentials()

    def __exit__(self, *_):
        super().__exit__()
        self._http.close()
        self._folder.cleanup()

    def stop(self, how=None):
        return self.server.stop(how)

    def start(self):
        return self.server.start()

    def expire_credentials(self):
        self._token = None

    def renew_credentials(self):
        """Put a new token in the file. The one before it expires."""
        self._token = secrets.token_hex(8)
        staged = self.credentials_file.with_name("staged")
        staged.write_text(f"[default]\naws_access_key_id=k\naws_secret_access_key=s\naws_session_token={self._token}\n")
        staged.replace(self.credentials_file)

    def answer(self, request):
        if request.headers.get("X-Amz-Security-Token", "") != self._token:
            return s3_error(400, "ExpiredToken")
        return self.quirk(request) or self.forward(request)

    def forward(self, request):
        own = ("host", "authorization", "expect", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
        headers = {name: value for name, value in request.headers.items() if name not in own}
        signed = AWSRequest(request.method, self.server.url + request.url.raw_path.decode(), headers, request.content)
        self._signer.add_auth(signed)
        return self._http.request(signed.method, signed.url, headers=signed.headers.items(), content=request.content)
