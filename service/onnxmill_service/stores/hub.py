"""`hf://owner/repo@revision/path`: a model repository on the Hugging Face Hub. Without `@revision`, its main branch."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote

from onnxmill.core.errors import SourceNotFound
from onnxmill_service.errors import InvalidRequest, StoreRefused, Unavailable
from onnxmill_service.stores.contract import ModelSource, StoredFile, http_error
from onnxmill_service.stores.downloads import StreamedResponse, download
from onnxmill_service.uris import Uri

# The hub's client reads these when it is imported, which is on first use: most deployments never need it.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_UPDATE_CHECK", "1")
os.environ.setdefault("HF_HUB_DOWNLOAD_TIMEOUT", "30")

TIMEOUT_SECONDS = 30


class HubPath(NamedTuple):
    repo: str
    revision: str
    path: str

    @classmethod
    def of(cls, uri: Uri) -> "HubPath":
        if len(uri.segments) < 2:
            raise InvalidRequest(f"{uri} names no repository. Write hf://owner/repo@revision/path.")
        if uri.segments[0] in ("datasets", "spaces", "buckets", "kernels"):
            raise InvalidRequest(f"{uri} is among the hub's {uri.segments[0]}. Only model repositories can be read.")
        name, _, revision = uri.segments[1].partition("@")
        return cls(f"{uri.segments[0]}/{name}", unquote(revision) or "main", "/".join(uri.segments[2:]))

    def pinned(self, commit: str, path: str) -> Uri:
        return Uri.parse(f"hf://{self.repo}@{commit}/{path}")


class HubSource(ModelSource):
    def resolve(self, uri: Uri) -> Uri:
        """A repository is allowed at every revision, or at none: a job pins a branch to a commit."""
        return Uri("hf", tuple(part.partition("@")[0] if at == 1 else part for at, part in enumerate(uri.segments)))

    def stat(self, uri: Uri, version: str | None = None) -> StoredFile | None:
        import huggingface_hub as hub

        place = HubPath.of(uri)
        with _translated_errors(uri):
            try:
                found = hub.get_hf_file_metadata(_url(place), timeout=TIMEOUT_SECONDS) if place.path else None
            except hub.errors.EntryNotFoundError:
                found = None
        if found is None or not (found.commit_hash and found.etag) or found.size is None:
            return None
        return StoredFile(place.pinned(found.commit_hash, place.path), found.size, found.etag, found.commit_hash)

    def read(self, file: StoredFile) -> Generator[bytes, None, None]:
        import huggingface_hub as hub
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        url, headers = _url(HubPath.of(file.uri)), build_hf_headers()

        @contextmanager
        def get(more: dict[str, str]) -> Iterator[StreamedResponse]:
            stream = hub.get_session().stream(
                "GET", url, headers=headers | more, timeout=hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
            )
            with _translated_errors(file.uri), stream as response:
                hub.hf_raise_for_status(response)
                yield response

        # The client's own downloads go to a file and cannot be interrupted, so a job could not be cancelled in one.
        return download(get)

    def list(self, prefix: Uri, *, after: Uri | None = None, recursive: bool = True) -> Iterator[StoredFile]:
        """A listing that resumes stays at the commit at which it began."""
        import huggingface_hub as hub

        place, api = HubPath.of(prefix), hub.HfApi()
        with _translated_errors(prefix):
            commit = HubPath.of(after).revision if after else api.model_info(place.repo, revision=place.revision).sha
            try:
                entries = list(api.list_repo_tree(place.repo, place.path or None, recursive=recursive, revision=commit))
            except hub.errors.EntryNotFoundError:
                return
        files = {entry.path: entry for entry in entries if isinstance(entry, hub.RepoFile)}
        for path, entry in sorted(files.items()):
            if not after or path > HubPath.of(after).path:
                etag = entry.lfs.sha256 if entry.lfs else entry.blob_id
                yield StoredFile(place.pinned(str(commit), path), entry.size, etag, commit)


def _url(place: HubPath) -> str:
    from huggingface_hub import hf_hub_url

    return hf_hub_url(place.repo, place.path, revision=place.revision)


@contextmanager
def _translated_errors(uri: Uri) -> Iterator[None]:
    import httpx2
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError:
        raise InvalidRequest(f"{uri} does not name a repository. Write hf://owner/repo@revision/path.") from None
    except errors.GatedRepoError:
        raise StoreRefused(f"{uri} is gated. Accept its terms on the hub, as the user of HF_TOKEN.") from None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise SourceNotFound(
            f"The hub has no such repository or revision: {uri}. A private one needs HF_TOKEN."
        ) from None
    except errors.HfHubHTTPError as error:
        raise http_error("The hub", uri, error.response.status_code) from None
    except (httpx2.HTTPError, OSError) as error:
        raise Unavailable(f"The hub did not answer for {uri}: {type(error).__name__}.") from None
