"""Redis with TLS, and in cluster mode."""

import subprocess

import pytest

from onnxmill_service.broker import Broker
from onnxmill_service.context import prepare
from onnxmill_service.errors import InvalidSettings, Unavailable
from onnxmill_service.settings import Settings
from tests.support.servers import HOST, Redis, find_program, free_port


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """The URL of a Redis that signed its own certificate, and that certificate's path."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    request = f"req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run([find_program("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    files = ["--tls-cert-file", folder / "cert", "--tls-key-file", folder / "key"]
    with Redis("--tls-port", port, "--tls-auth-clients", "no", *files):
        yield f"rediss://{HOST}:{port}/0", folder / "cert"


def test_an_unknown_certificate_is_refused_with_the_way_out(tls, tmp_path):
    with pytest.raises(Unavailable):
        Broker(tls[0]).ping()
    with pytest.raises(InvalidSettings, match="ssl_ca_certs"):
        prepare(Settings(data=tmp_path, broker_url=tls[0]))


def test_a_certificate_must_be_that_of_the_host(tls):
    url, certificate = tls
    Broker(f"{url}?ssl_ca_certs={certificate}").ping()
    with pytest.raises(Unavailable):
        Broker(f"{url.replace(HOST, 'localhost')}?ssl_ca_certs={certificate}").ping()


def test_the_check_is_turned_off_only_in_so_many_words(tls):
    Broker(f"{tls[0]}?ssl_cert_reqs=none").ping()
    with pytest.raises(InvalidSettings, match="ssl_cert_reqs"):
        Broker(f"{tls[0]}?ssl_cert_reqs=Required").ping()


def test_cluster_mode_is_refused_at_the_start_and_an_outage_is_not(tmp_path):
    with Redis("--cluster-enabled", "yes") as cluster:
        for number in (0, 1):
            settings = Settings(data=tmp_path, broker_url=f"redis://{HOST}:{cluster.port}/{number}")
            with pytest.raises(InvalidSettings, match="cluster mode"):
                prepare(settings)
    prepare(settings)
