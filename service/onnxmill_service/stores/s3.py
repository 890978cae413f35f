"""`s3://` URIs. The endpoint and the credentials come from boto3's usual variables."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
from botocore import exceptions
from botocore.config import Config

from onnxmill_service.errors import NotFound, SourceChanged, StoreRefused, Unavailable
from onnxmill_service.stores.contract import ConditionFailed, FileContent, Store, StoredFile
from onnxmill_service.uris import Uri

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

COPY_PART_BYTES = 64 * 2**20
HASH_METADATA = "onnxmill-sha256"

MISSING = {"404", "NoSuchKey", "NoSuchVersion"}
TRANSIENT = {"ConditionalRequestConflict", "ExpiredToken", "NoSuchUpload", "RequestTimeout", "RequestTimeTooSkewed"}
CONNECTION_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
)

PART_BYTES = 8 * 2**20
PARALLEL_PARTS = 4
MAX_PARTS = 10_000  # S3's limit

Item = TypeVar("Item")
Result = TypeVar("Result")


class S3Store(Store):
    @cached_property
    def _client(self) -> "S3Client":
        return _connect(read_timeout=60)

    @cached_property
    def _lookup_client(self) -> "S3Client":
        """For look-ups, on which a request to the API may be waiting."""
        return _connect(read_timeout=4)

    def stat(self, uri: Uri, version: str | None = None) -> StoredFile | None:
        with suppress(NotFound), _translated_errors(uri):
            head = self._lookup_client.head_object(**_address(uri, version))
            sha256 = {name.lower(): value for name, value in head["Metadata"].items()}.get(HASH_METADATA)
            # "null" names whatever was last written while versioning was off, so it pins nothing.
            version = head.get("VersionId") if version or head.get("VersionId") != "null" else None
            return StoredFile(uri, head["ContentLength"], head["ETag"], version, sha256, head["LastModified"])
        return None

    def read(self, file: StoredFile) -> Generator[bytes, None, None]:
        if file.size > PART_BYTES:
            yield from map_ahead(partial(self._read_part, file), split(file.size))
        elif file.size:
            yield self._read_part(file, range(file.size))

    def _read_part(self, file: StoredFile, part: range) -> bytes:
        try:
            with _translated_errors(file.uri):
                address = _address(file.uri, file.version)
                return self._client.get_object(**address, IfMatch=file.etag, Range=_byte_range(part))["Body"].read()
        except (ConditionFailed, NotFound):
            raise SourceChanged(file.uri) from None

    def list(self, prefix: Uri, *, after: Uri | None = None, recursive: bool = True) -> Iterator[StoredFile]:
        bucket = Uri("s3", prefix.segments[:1])
        if not bucket.segments:
            raise StoreRefused("Name a bucket to list, such as s3://zoo/.")
        query: dict[str, Any] = {"Bucket": bucket.name, "Prefix": prefix.as_prefix.removeprefix(bucket.as_prefix)}
        if after:
            query["StartAfter"] = after.relative_to(bucket)
        if not recursive:
            query["Delimiter"] = "/"
        with _translated_errors(prefix):
            for page in self._client.get_paginator("list_objects_v2").paginate(**query):
                for entry in page.get("Contents", []):
                    try:
                        uri = bucket / entry["Key"]
                    except ValueError:
                        continue  # a folder's marker, or a key that no job could name
                    yield StoredFile(uri, entry["Size"], entry["ETag"], modified_at=entry["LastModified"])

    def write(self, uri: Uri, content: FileContent, *, replacing: StoredFile | None = None) -> None:
        condition: dict[str, Any] = {"IfMatch": replacing.etag} if replacing else {"IfNoneMatch": "*"}
        try:
            with _translated_errors(uri):
                if content.size > PART_BYTES:
                    self._write_parts(uri, content, condition)
                else:
                    body = os.pread(content.file.fileno(), content.size, 0)
                    metadata = {HASH_METADATA: content.sha256}
                    self._client.put_object(**_address(uri), Body=body, Metadata=metadata, **condition)
        except NotFound:
            raise ConditionFailed from None  # the file to be replaced has been deleted

    def _write_parts(self, uri: Uri, content: FileContent, condition: dict[str, Any]) -> None:
        """Copies go this way too, since MinIO ignores the condition on a CopyObject."""
        started = self._client.create_multipart_upload(**_address(uri), Metadata={HASH_METADATA: content.sha256})
        upload = {**_address(uri), "UploadId": started["UploadId"]}
        try:
            etags = self._copy_parts(upload, content) or self._upload_parts(upload, content)
            parts: Any = [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]
            self._client.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}, **condition)
        except BaseException:
            with suppress(exceptions.ClientError):
                self._client.abort_multipart_upload(**upload)
            raise

    def _upload_parts(self, upload: dict[str, Any], content: FileContent) -> Iterator[str]:
        def send(numbered: tuple[int, range]) -> str:
            number, part = numbered
            content.checkpoint()
            body = os.pread(content.file.fileno(), len(part), part.start)
            return self._client.upload_part(**upload, PartNumber=number, Body=body)["ETag"]

        return map_ahead(send, enumerate(split(content.size), 1))

    def _copy_parts(self, upload: dict[str, Any], content: FileContent) -> tuple[str, ...]:
        """Return nothing if there is no copy source in S3, or if it has changed or may not be copied from."""
        copy_source = content.copy_source
        if copy_source is None or copy_source.uri.scheme != "s3":
            return ()
        origin: dict[str, Any] = {
            "CopySource": _address(copy_source.uri, copy_source.version),
            "CopySourceIfMatch": copy_source.etag,
        }

        def copy(numbered: tuple[int, range]) -> str:
            number, part = numbered
            content.checkpoint()
            with _translated_errors(copy_source.uri):
                span = _byte_range(part)
                copied = self._client.upload_part_copy(**upload, **origin, PartNumber=number, CopySourceRange=span)
            return copied["CopyPartResult"]["ETag"]

        parts = enumerate(split(content.size, COPY_PART_BYTES), 1)
        with suppress(ConditionFailed, NotFound, StoreRefused), closing(map_ahead(copy, parts)) as etags:
            return tuple(etags)
        return ()

    def delete(self, file: StoredFile) -> None:
        current = self.stat(file.uri)  # not every server heeds the condition on a DeleteObject
        if current and current.etag == file.etag:
            with suppress(NotFound, ConditionFailed), _translated_errors(file.uri):
                self._client.delete_object(**_address(file.uri), IfMatch=file.etag)

    def can_leave_partial_write(self, content: FileContent) -> bool:
        return content.size > PART_BYTES

    def discard_partial_writes(self, uri: Uri) -> None:
        address = _address(uri)
        with suppress(NotFound), _translated_errors(uri):
            listing = self._client.list_multipart_uploads(Bucket=address["Bucket"], Prefix=address["Key"])
            for upload in listing.get("Uploads", []):
                if upload["Key"] == address["Key"]:
                    self._client.abort_multipart_upload(**address, UploadId=upload["UploadId"])

    def prepare(self, prefix: Uri) -> None:
        try:
            self.ping(prefix)
        except NotFound:
            region = self._client.meta.region_name
            place: Any = {"CreateBucketConfiguration": {"LocationConstraint": region}}
            with _translated_errors(prefix):
                self._client.create_bucket(Bucket=prefix.segments[0], **({} if region == "us-east-1" else place))

    def ping(self, prefix: Uri) -> None:
        with _translated_errors(prefix):
            self._lookup_client.head_bucket(Bucket=prefix.segments[0])


def _connect(read_timeout: float) -> "S3Client":
    # Retries are few, because a job waits out a long outage in the queue, where it holds no worker.
    config = Config(
        signature_version="s3v4",
        connect_timeout=3,
        read_timeout=read_timeout,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=64,
    )
    return boto3.Session().client("s3", config=config)


def _address(uri: Uri, version: str | None = None) -> dict[str, Any]:
    address = {"Bucket": uri.segments[0], "Key": "/".join(uri.segments[1:])}
    return {**address, "VersionId": version} if version else address


def _byte_range(part: range) -> str:
    return f"bytes={part.start}-{part.stop - 1}"


@contextmanager
def _translated_errors(uri: Uri) -> Iterator[None]:
    """S3's own messages are left out, since they may quote the access key."""
    try:
        yield
    except exceptions.ClientError as error:
        code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"]["HTTPStatusCode"]
        if code in MISSING:
            raise NotFound(f"There is nothing at {uri}.") from None
        if status == 412:
            raise ConditionFailed from None
        if status >= 500 or status == 429 or code in TRANSIENT:
            raise Unavailable(f"S3 cannot serve {uri} just now ({code}).") from None
        hint = "Check the bucket, the key and the version id, and that the service's credentials may use them."
        raise StoreRefused(f"S3 refused {uri} ({code}). {hint}") from None
    except CONNECTION_ERRORS as error:
        raise Unavailable(f"S3 does not answer for {uri} ({type(error).__name__}).") from None
    except exceptions.NoCredentialsError:
        raise StoreRefused("The service has no S3 credentials: set AWS_ACCESS_KEY_ID and its secret.") from None
    except (exceptions.PartialCredentialsError, exceptions.ProfileNotFound, exceptions.InvalidRegionError) as error:
        raise StoreRefused(f"The service's S3 settings are wrong: {error}.") from None
    except exceptions.ParamValidationError:
        raise StoreRefused(f"{uri} does not have a valid bucket name.") from None


def split(size: int, part_bytes: int = PART_BYTES) -> list[range]:
    """A file moves in parts, a few at a time, so that memory does not follow its size."""
    part_bytes = max(part_bytes, -(-size // MAX_PARTS))
    return [range(start, min(start + part_bytes, size)) for start in range(0, size, part_bytes)]


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """Like `Executor.map`, but never more than a few items ahead of the consumer."""
    with ThreadPoolExecutor(PARALLEL_PARTS) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == PARALLEL_PARTS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
