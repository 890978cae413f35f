"""`s3://` URIs. The endpoint and the credentials come from boto3's usual variables."""

import base64
import hashlib
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from botocore import exceptions

from onnxmill.core.errors import Error
from onnxmill_service.errors import NotFound, SourceChanged, StoreRefused, Unavailable
from onnxmill_service.stores.contract import MAX_CUTS, ConditionFailed, FileContent, Store, StoredFile
from onnxmill_service.stores.s3_client import CONNECTION_ERRORS, LOOKUP_SECONDS, RenewingClient, S3Refusal
from onnxmill_service.uris import Uri

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

COPY_PART_BYTES = 64 * 2**20
HASH_METADATA = "onnxmill-sha256"

PART_BYTES = 8 * 2**20
PARALLEL_PARTS = 4
MAX_PARTS = 10_000  # S3's limit

Item = TypeVar("Item")
Result = TypeVar("Result")


class S3Store(Store):
    def __init__(self) -> None:
        self._ask = RenewingClient().ask

    def stat(self, uri: Uri, version: str | None = None) -> StoredFile | None:
        try:
            return self._ask(uri, partial(_head, uri, version), LOOKUP_SECONDS)
        except NotFound:
            return None
        except S3Refusal as refusal:
            if refusal.s3_code == "AccessDenied" and self._is_unlisted(uri):
                return None
            raise

    def _is_unlisted(self, uri: Uri) -> bool:
        """To those who may not list the whole bucket, AWS says that a missing key is forbidden."""
        key = "/".join(uri.segments[1:])
        with suppress(StoreRefused):
            return self._first_key(uri, key) != key
        return False

    def _first_key(self, uri: Uri, prefix: str) -> str | None:
        page = self._ask(
            uri, lambda s3: s3.list_objects_v2(Bucket=uri.segments[0], Prefix=prefix, MaxKeys=1), LOOKUP_SECONDS
        )
        return next((entry["Key"] for entry in page.get("Contents", [])), None)

    def read(self, file: StoredFile) -> Generator[bytes, None, None]:
        if file.size > PART_BYTES:
            yield from map_ahead(partial(self._read_part, file), split(file.size))
        elif file.size:
            yield self._read_part(file, range(file.size))

    def _read_part(self, file: StoredFile, part: range) -> bytes:
        def get(s3: "S3Client") -> bytes:
            request = {**_address(file.uri, file.version), "IfMatch": file.etag, "Range": _byte_range(part)}
            for _ in range(MAX_CUTS):  # boto3 repeats a request only until its answer begins
                body = s3.get_object(**request)["Body"]
                with suppress(*CONNECTION_ERRORS):
                    return body.read()
            return s3.get_object(**request)["Body"].read()

        try:
            return self._ask(file.uri, get)
        except (ConditionFailed, NotFound):
            raise SourceChanged(file.uri) from None

    def list(self, prefix: Uri, *, after: Uri | None = None, recursive: bool = True) -> Iterator[StoredFile]:
        bucket = Uri("s3", prefix.segments[:1])
        if not bucket.segments:
            raise StoreRefused("Name a bucket to list, such as s3://zoo/.")
        query: dict[str, Any] = {"Bucket": bucket.name, "Prefix": _key_prefix(prefix)}
        if after:
            query["StartAfter"] = after.relative_to(bucket)
        if not recursive:
            query["Delimiter"] = "/"
        while True:
            page = self._ask(prefix, lambda s3: s3.list_objects_v2(**query))
            for entry in page.get("Contents", []):
                try:
                    uri = bucket / entry["Key"]
                except ValueError:
                    continue  # a folder's marker, or a key that no job could name
                yield StoredFile(uri, entry["Size"], entry["ETag"], modified_at=entry["LastModified"])
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def write(self, uri: Uri, content: FileContent, *, replacing: StoredFile | None = None) -> None:
        condition: dict[str, Any] = {"IfMatch": replacing.etag} if replacing else {"IfNoneMatch": "*"}
        try:
            if content.size > PART_BYTES:
                self._write_parts(uri, content, condition)
            else:
                request = {**_address(uri), **_body(content, range(content.size)), **condition}
                self._ask(uri, lambda s3: s3.put_object(**request, Metadata={HASH_METADATA: content.sha256}))
        except NotFound:
            raise ConditionFailed from None  # the file to be replaced has been deleted

    def _write_parts(self, uri: Uri, content: FileContent, condition: dict[str, Any]) -> None:
        """Copies go this way too, since MinIO ignores the condition on a CopyObject."""
        metadata = {HASH_METADATA: content.sha256}
        started = self._ask(uri, lambda s3: s3.create_multipart_upload(**_address(uri), Metadata=metadata))
        upload = {**_address(uri), "UploadId": started["UploadId"]}
        try:
            etags = self._copy_parts(upload, content) or self._upload_parts(uri, upload, content)
            parts: Any = {"Parts": [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]}
            self._ask(uri, lambda s3: s3.complete_multipart_upload(**upload, MultipartUpload=parts, **condition))
        except BaseException:
            with suppress(Error):
                self._ask(uri, lambda s3: s3.abort_multipart_upload(**upload))
            raise

    def _upload_parts(self, uri: Uri, upload: dict[str, Any], content: FileContent) -> Iterator[str]:
        def send(numbered: tuple[int, range]) -> str:
            number, part = numbered
            content.checkpoint()
            return self._ask(uri, lambda s3: s3.upload_part(**upload, **_body(content, part), PartNumber=number))[
                "ETag"
            ]

        return map_ahead(send, enumerate(split(content.size), 1))

    def _copy_parts(self, upload: dict[str, Any], content: FileContent) -> tuple[str, ...]:
        """Return nothing if there is no copy source in S3, or if it has changed or cannot be copied from."""
        source = content.copy_source
        if source is None or source.uri.scheme != "s3":
            return ()
        origin: dict[str, Any] = {"CopySource": _address(source.uri, source.version), "CopySourceIfMatch": source.etag}

        def copy(numbered: tuple[int, range]) -> str:
            number, part = numbered
            content.checkpoint()
            request = {**upload, **origin, "PartNumber": number, "CopySourceRange": _byte_range(part)}
            return self._ask(source.uri, lambda s3: s3.upload_part_copy(**request))["CopyPartResult"]["ETag"]

        parts = enumerate(split(content.size, COPY_PART_BYTES), 1)
        with suppress(ConditionFailed, NotFound, StoreRefused), closing(map_ahead(copy, parts)) as copies:
            etags = tuple(copies)
            if self._is_there(source):  # a server may take the condition and pass over it
                return etags
        return ()

    def _is_there(self, file: StoredFile, *, as_newest: bool = False) -> bool:
        current = self.stat(file.uri, None if as_newest else file.version)
        return current is not None and current.etag == file.etag

    def delete(self, file: StoredFile) -> None:
        if not self._is_there(file, as_newest=True):  # not every server heeds the condition on a DeleteObject
            return
        with suppress(NotFound, ConditionFailed):
            try:
                self._ask(file.uri, lambda s3: s3.delete_object(**_address(file.uri), IfMatch=file.etag))
            except S3Refusal as refusal:
                if refusal.s3_code != "NotImplemented":
                    raise
                self._ask(file.uri, lambda s3: s3.delete_object(**_address(file.uri)))

    def can_leave_partial_write(self, content: FileContent) -> bool:
        return content.size > PART_BYTES

    def discard_partial_writes(self, uri: Uri) -> None:
        def discard(s3: "S3Client") -> None:
            address = _address(uri)
            for upload in s3.list_multipart_uploads(Bucket=address["Bucket"], Prefix=address["Key"]).get("Uploads", []):
                if upload["Key"] == address["Key"]:
                    s3.abort_multipart_upload(**address, UploadId=upload["UploadId"])

        with suppress(NotFound):
            self._ask(uri, discard)

    def prepare(self, prefix: Uri) -> None:
        def create_bucket(s3: "S3Client") -> None:
            place: Any = {"CreateBucketConfiguration": {"LocationConstraint": s3.meta.region_name}}
            s3.create_bucket(Bucket=prefix.segments[0], **({} if s3.meta.region_name == "us-east-1" else place))

        try:
            self.ping(prefix)
        except S3Refusal as refusal:
            if refusal.s3_code != "NoSuchBucket":
                raise
            self._ask(prefix, create_bucket)

    def ping(self, prefix: Uri) -> None:
        """HeadBucket would need the right to list the whole bucket."""
        self._first_key(prefix, _key_prefix(prefix))


def _head(uri: Uri, version: str | None, s3: "S3Client") -> StoredFile:
    try:
        head = s3.head_object(**_address(uri, version))
    except exceptions.ClientError as error:
        if error.response["Error"].get("Code") not in ("400", "403"):
            raise
        # The answer to a HEAD has no body, so only a GET tells an expired token from a refusal.
        s3.get_object(**_address(uri, version))["Body"].close()
        raise Unavailable(f"S3 refused {uri} for a moment.") from None
    sha256 = {name.lower(): value for name, value in head["Metadata"].items()}.get(HASH_METADATA)
    # "null" names whatever was last written while versioning was off, so it pins nothing.
    version = head.get("VersionId") if version or head.get("VersionId") != "null" else None
    return StoredFile(uri, head["ContentLength"], head["ETag"], version, sha256, head["LastModified"])


def _body(content: FileContent, part: range) -> dict[str, Any]:
    data = os.pread(content.file.fileno(), len(part), part.start)
    return {"Body": data, "ContentMD5": base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()}


def _key_prefix(prefix: Uri) -> str:
    return "".join(f"{segment}/" for segment in prefix.segments[1:])


def _address(uri: Uri, version: str | None = None) -> dict[str, Any]:
    address = {"Bucket": uri.segments[0], "Key": "/".join(uri.segments[1:])}
    return {**address, "VersionId": version} if version else address


def _byte_range(part: range) -> str:
    return f"bytes={part.start}-{part.stop - 1}"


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
