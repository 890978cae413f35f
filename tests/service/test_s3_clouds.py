"""What S3 servers other than MinIO do, through a stand-in in front of it."""

import json
import threading
from itertools import count

import boto3
import httpx
import pytest
from fastapi.testclient import TestClient

from onnxmill_service.app import create_app
from onnxmill_service.broker import Broker
from onnxmill_service.context import Service
from onnxmill_service.database.connections import Database
from onnxmill_service.database.schema import migrate
from onnxmill_service.errors import StoreFailed, StoreRefused, Unavailable
from onnxmill_service.settings import Settings
from onnxmill_service.stores.registry import SOURCES
from onnxmill_service.stores.s3 import S3Store
from onnxmill_service.uris import Uri
from tests.service.test_stores import IN_PARTS, SMALL, content, read
from tests.support.servers import clean_environment, go_without
from tests.support.stand_ins import CloudS3, cut_short, s3_error


@pytest.fixture
def cloud(s3, monkeypatch):
    with CloudS3(s3) as front:
        monkeypatch.setattr("os.environ", clean_environment() | front.environment)
        front.store, front.root = S3Store(), Uri("s3", (s3.new_bucket(),))
        yield front


def refusing(header, status=501, code="NotImplemented"):
    return lambda request: s3_error(status, code) if any(name.startswith(header) for name in request.headers) else None


@pytest.mark.parametrize("data", [SMALL, IN_PARTS], ids=["small", "in parts"])
def test_a_server_without_conditional_writes_is_refused_for_good(cloud, data):
    cloud.quirk = refusing("if-none-match")
    with pytest.raises(StoreRefused, match="If-None-Match"):
        cloud.store.write(cloud.root / "a", content(data))


def test_what_cannot_be_copied_or_deleted_on_a_condition_is_done_another_way(cloud):
    store, root = cloud.store, cloud.root
    store.write(root / "twin", content(IN_PARTS))
    cloud.quirk = refusing("x-amz-copy-source-if-match")
    store.write(root / "copy", content(IN_PARTS, copy_source=store.pin(root / "twin")))
    assert read(store, root / "copy") == IN_PARTS
    cloud.quirk = refusing("if-match")
    store.delete(store.pin(root / "copy"))
    assert store.stat(root / "copy") is None


def test_a_copy_whose_condition_is_ignored_never_takes_other_bytes(cloud):
    store, root = cloud.store, cloud.root
    store.write(root / "twin", content(IN_PARTS))
    twin = store.pin(root / "twin")
    store.write(root / "twin", content(IN_PARTS[::-1]), replacing=twin)
    cloud.quirk = lambda request: request.headers.pop("x-amz-copy-source-if-match", None) and None
    store.write(root / "copy", content(IN_PARTS, copy_source=twin))
    assert read(store, root / "copy") == IN_PARTS


def test_writes_carry_the_checksum_that_every_server_takes(cloud):
    cloud.quirk = refusing(("x-amz-checksum", "x-amz-sdk-checksum"), 403, "SignatureDoesNotMatch")
    cloud.store.write(cloud.root / "a", content(SMALL))
    assert read(cloud.store, cloud.root / "a") == SMALL
    cloud.quirk = lambda sent: cloud.forward(httpx.Request("PUT", sent.url, headers=sent.headers, content=b"SMALL"))
    with pytest.raises(Unavailable, match="BadDigest"):
        cloud.store.write(cloud.root / "b", content(SMALL))


@pytest.mark.parametrize(("status", "is_lasting"), [(507, True), (500, True), (503, False)])
def test_a_store_that_is_full_or_failing_is_told_from_one_that_is_busy(cloud, status, is_lasting):
    cloud.quirk = lambda request: s3_error(status, "Any")
    with pytest.raises(Unavailable) as caught:
        cloud.store.write(cloud.root / "a", content(SMALL))
    assert isinstance(caught.value, StoreFailed) == is_lasting


def test_credentials_that_come_late_are_found(cloud):
    cloud.credentials_file.unlink()
    with pytest.raises(StoreRefused, match="no S3 credentials"):
        cloud.store.stat(cloud.root / "a")
    cloud.renew_credentials()
    assert cloud.store.stat(cloud.root / "a") is None


def test_an_expired_token_is_an_outage_until_a_new_one_is_there(cloud):
    store, uri = cloud.store, cloud.root / "a"
    store.write(uri, content(SMALL))
    cloud.expire_credentials()
    with pytest.raises(Unavailable, match="expired"):
        store.stat(uri)
    cloud.credentials_file.unlink()
    with pytest.raises(Unavailable, match="no S3 credentials"):
        store.stat(uri)
    cloud.renew_credentials()
    assert read(store, uri) == SMALL


def test_a_token_that_is_replaced_during_an_upload_does_not_end_it(cloud):
    cloud.quirk = lambda request: cloud.renew_credentials() if "uploads" in request.url.params else None
    cloud.store.write(cloud.root / "a", content(IN_PARTS))
    assert read(cloud.store, cloud.root / "a") == IN_PARTS


def test_a_cut_download_repeats_only_its_part_and_not_for_ever(cloud):
    cloud.store.write(cloud.root / "a", content(IN_PARTS))
    file, gets = cloud.store.pin(cloud.root / "a"), count()
    cloud.quirk = lambda request: cut_short(cloud.forward(request)) if next(gets) == 1 else None
    assert b"".join(cloud.store.read(file)) == IN_PARTS
    assert next(gets) == 4
    cloud.quirk = lambda request: cut_short(cloud.forward(request))
    with pytest.raises(Unavailable):
        list(cloud.store.read(file))


def test_aws_region_names_the_region(cloud, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    signatures = []
    cloud.quirk = lambda request: signatures.append(request.headers["Authorization"])
    cloud.store.stat(cloud.root / "a")
    assert "/eu-north-1/s3/" in signatures[0]


def test_a_missing_key_that_looks_forbidden_is_told_from_a_forbidden_one(cloud):
    cloud.store.write(cloud.root / "ab", content(SMALL))
    denial = s3_error(403, "AccessDenied", "User is not authorized to perform: kms:Decrypt")
    cloud.quirk = lambda request: None if "list-type" in request.url.params else denial
    assert cloud.store.stat(cloud.root / "a") is None
    with pytest.raises(StoreRefused, match="kms:Decrypt"):
        cloud.store.stat(cloud.root / "ab")


def test_a_policy_for_one_prefix_is_enough(s3, monkeypatch):
    if s3.program.name != "minio":
        go_without("This needs MinIO's session policies")
    bucket = s3.new_bucket()
    on_objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
    statements = [
        {"Effect": "Allow", "Action": on_objects, "Resource": f"arn:aws:s3:::{bucket}/mill/*"},
        {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": f"arn:aws:s3:::{bucket}"}
        | {"Condition": {"StringLike": {"s3:prefix": "mill/*"}}},
    ]
    monkeypatch.setattr("os.environ", clean_environment() | s3.environment)
    policy = json.dumps({"Version": "2012-10-17", "Statement": statements})
    sts = boto3.Session().client("sts", endpoint_url=s3.url)
    role = sts.assume_role(RoleArn="arn:minio:iam:::role/any", RoleSessionName="test", Policy=policy)["Credentials"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", role["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", role["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", role["SessionToken"])
    store, root = S3Store(), Uri("s3", (bucket, "mill"))
    store.prepare(root)
    assert store.stat(root / "a") is None
    store.write(root / "a", content(SMALL))
    assert [read(store, file.uri) for file in store.list(root)] == [SMALL]
    with pytest.raises(StoreRefused):
        store.stat(root.parent / "elsewhere")


def test_readiness_does_not_wait_for_a_silent_store(cloud, tmp_path, monkeypatch):
    monkeypatch.setitem(SOURCES, "s3", cloud.store)
    settings, may_answer = Settings(data=tmp_path, store=str(cloud.root)), threading.Event()
    migrate(database := Database(settings.database_address))
    cloud.store.ping(cloud.root)
    cloud.requests.clear()
    cloud.quirk = lambda request: may_answer.wait(60) and None
    with TestClient(create_app(Service(settings, database, Broker(settings.broker_address)))) as api:
        states = [api.get("/readyz").json()["store"] for _ in range(2)]
        asked = len(cloud.requests)
        may_answer.set()
    assert states == ["unavailable"] * 2
    assert asked <= 2  # both answers came before the first question was given up, after two tries
