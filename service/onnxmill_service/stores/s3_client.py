"""Requests to S3: the credentials that they carry, and what their errors mean."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import ReadOnlyCredentials

from onnxmill_service.errors import NoCredentials, NotFound, StoreFailed, StoreRefused, Unavailable
from onnxmill_service.stores.contract import ConditionFailed
from onnxmill_service.uris import Uri

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

TRANSFER_SECONDS = 60
LOOKUP_SECONDS = 4
"""For look-ups, on which a request to the API may be waiting."""

MISSING = {"404", "NoSuchKey", "NoSuchVersion"}
TRANSIENT = {"ConditionalRequestConflict", "NoSuchUpload", "RequestTimeout", "RequestTimeTooSkewed", "BadDigest"}
EXPIRED = {"ExpiredToken", "TokenRefreshRequired"}
UNKNOWN_CREDENTIALS = {"InvalidAccessKeyId", "InvalidToken", "InvalidTokenId", "SignatureDoesNotMatch"}
CONNECTION_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)
RENEWAL_ERRORS = (
    exceptions.CredentialRetrievalError,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
    OSError,  # a token's file is being replaced
    RuntimeError,  # the provider gave credentials that have expired too
)

Result = TypeVar("Result")


class S3Refusal(StoreRefused):
    def __init__(self, message: str, s3_code: str) -> None:
        super().__init__(message)
        self.s3_code = s3_code


class RenewingClient:
    """boto3 looks for credentials once. This looks again whenever there were none, or S3 turns them down."""

    def __init__(self) -> None:
        self._session: boto3.Session | None = None
        self._clients: dict[float, S3Client] = {}
        self._lock = threading.Lock()  # a boto3 session is not safe for threads, though its clients are
        self._has_had_credentials = False

    def ask(self, uri: Uri, request: Callable[["S3Client"], Result], seconds: float = TRANSFER_SECONDS) -> Result:
        """Make the request, and once more if other credentials have since replaced those that S3 turned down."""
        with _translated_errors(uri):
            client, credentials = self._connect(seconds)
            try:
                return request(client)
            except exceptions.ClientError as error:
                code = error.response["Error"].get("Code")
                if code not in EXPIRED | UNKNOWN_CREDENTIALS:
                    raise
                client, renewed = self._connect(seconds, instead_of=credentials)
                if renewed != credentials:
                    return request(client)
                if credentials.token and code != "SignatureDoesNotMatch":  # some servers forget a token that expires
                    raise Unavailable(f"The service's S3 credentials have expired ({code}).") from None
                raise

    def _connect(
        self, seconds: float, instead_of: ReadOnlyCredentials | None = None
    ) -> tuple["S3Client", ReadOnlyCredentials]:
        with self._lock:
            session = self._session
            credentials = _current_credentials(session) if session else None
            if session is None or credentials is None or credentials == instead_of:
                session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)  # boto3 passes over it
                if (credentials := _current_credentials(session)) is None:
                    kind = Unavailable if self._has_had_credentials else NoCredentials
                    raise kind("The service has no S3 credentials: set AWS_ACCESS_KEY_ID and its secret.")
                if self._session and credentials == instead_of:
                    session = self._session  # new clients would cost a tenth of a second, and change nothing
                else:
                    self._session, self._clients, self._has_had_credentials = session, {}, True
            if seconds not in self._clients:
                self._clients[seconds] = session.client("s3", config=_config(seconds))
            return self._clients[seconds], credentials


def _current_credentials(session: boto3.Session) -> ReadOnlyCredentials | None:
    try:
        credentials = session.get_credentials()
        return credentials.get_frozen_credentials() if credentials else None
    except RENEWAL_ERRORS as error:
        raise Unavailable(f"The service cannot renew its S3 credentials just now ({type(error).__name__}).") from None


def _config(read_timeout: float) -> Config:
    return Config(
        signature_version="s3v4",
        connect_timeout=3,
        read_timeout=read_timeout,
        # Retries are few, because a job waits out a long outage in the queue, where it holds no worker.
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=64,
        # Google's store, among others, rejects boto3's default checksums. Writes carry Content-MD5 instead.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )


@contextmanager
def _translated_errors(uri: Uri) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        raise _meaning(error, uri) from None
    except CONNECTION_ERRORS as error:
        raise Unavailable(f"S3 does not answer for {uri} ({type(error).__name__}).") from None
    except (exceptions.PartialCredentialsError, exceptions.ProfileNotFound, exceptions.InvalidRegionError) as error:
        raise StoreRefused(f"The service's S3 settings are wrong: {error}.") from None
    except exceptions.ParamValidationError:
        raise StoreRefused(f"{uri} does not have a valid bucket name.") from None


def _meaning(error: exceptions.ClientError, uri: Uri) -> Exception:
    """S3's own messages are left out, since they may quote the access key."""
    code, status = str(error.response["Error"].get("Code")), error.response["ResponseMetadata"]["HTTPStatusCode"]
    if code in MISSING:
        return NotFound(f"There is nothing at {uri}.")
    if status == 412:
        return ConditionFailed()
    if status == 501 or code == "NotImplemented":
        lack = f"The S3 server of {uri} does not implement {error.operation_name} as onnxmill needs it."
        hint = "Results can go only to a server that takes If-Match and If-None-Match on writes."
        return S3Refusal(f"{lack} {hint}", "NotImplemented")
    if status == 507:
        return StoreFailed(f"S3 has no room for {uri} ({code}).")
    if status == 500:
        return StoreFailed(f"S3 failed to serve {uri} ({code}).")
    if status > 500 or status == 429 or code in TRANSIENT | EXPIRED:
        return Unavailable(f"S3 cannot serve {uri} just now ({code}).")
    hint = "Check the bucket, the key and the version id, and that the service's credentials may use them"
    if "kms" in str(error).lower():
        hint = "Check that the service's credentials have kms:Decrypt and kms:GenerateDataKey on the bucket's KMS key"
    return S3Refusal(f"S3 refused {uri} ({code}). {hint}.", code)
