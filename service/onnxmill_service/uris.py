"""URIs in one canonical form, in which "lies under" is a comparison of whole path segments."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import quote, unquote

from pydantic import AfterValidator, Field

MAX_URI_BYTES = 2000  # a PostgreSQL index holds no entry much longer
MAX_SEGMENT_BYTES = 255
MAX_DEPTH = 100  # Python makes, lists and removes folders by recursion

OPENINGS = {"s3": "s3://", "file": "file:///", "hf": "hf://", "models": "models:/"}
"""How the URIs of each scheme begin."""

LOGGED_MODEL_ID = re.compile(r"m-[0-9a-f]{32}")
"""What MLflow calls a model that was logged, whether or not it is registered."""

_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f\x7f/\ud800-\udfff]")


@dataclass(frozen=True)
class Uri:
    scheme: str
    segments: tuple[str, ...]
    """The bucket, if there is one, and the path. Only `file` URIs are percent-encoded: an S3 key is literal."""

    def __post_init__(self) -> None:
        for segment in self.segments:
            check_segment(segment)
        if len(str(self).encode()) > MAX_URI_BYTES:
            raise ValueError(f"a URI is at most {MAX_URI_BYTES:,} bytes long.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raise `ValueError` for anything but a known scheme and a plain path. A final slash is dropped."""
        for scheme, opening in OPENINGS.items():
            if text[: len(opening)].lower() == opening:
                path = text[len(opening) :].removesuffix("/")
                path = _plain_hub_path(path) if scheme == "hf" else path
                segments = path.split("/") if path else []
                return cls(scheme, tuple(map(unquote, segments) if scheme == "file" else segments))
        raise ValueError(
            f"expected a URI that starts with {' or '.join(OPENINGS.values())}. "
            "To use a file on your own machine, upload it first."
        )

    @classmethod
    def of_path(cls, path: Path) -> Self:
        return cls("file", path.absolute().parts[1:])

    def __str__(self) -> str:
        path = "/".join(self.segments)
        return OPENINGS[self.scheme] + (quote(path) if self.scheme == "file" else path)

    def __truediv__(self, relative: str) -> Self:
        return type(self)(self.scheme, (*self.segments, *relative.split("/"))).within_depth()

    def within_depth(self) -> Self:
        if len(self.segments) > MAX_DEPTH:
            raise ValueError(f"a path is at most {MAX_DEPTH} names deep.")
        return self

    @property
    def name(self) -> str:
        return self.segments[-1]

    @property
    def is_archive(self) -> bool:
        return self.name.lower().endswith((".tar.gz", ".tgz"))

    @property
    def parent(self) -> Self:
        return type(self)(self.scheme, self.segments[:-1])

    @property
    def parents(self) -> list[Self]:
        return [type(self)(self.scheme, self.segments[:depth]) for depth in range(len(self.segments))]

    @property
    def as_prefix(self) -> str:
        """The text with which every URI under this one begins."""
        return f"{self}/" if self.segments else str(self)

    def within(self, prefix: "Uri") -> bool:
        return self.scheme == prefix.scheme and self.segments[: len(prefix.segments)] == prefix.segments

    def relative_to(self, prefix: "Uri") -> str:
        return "/".join(self.segments[len(prefix.segments) :])


def _plain_hub_path(path: str) -> str:
    """The hub's client also takes `models/owner/repo`, and a pull request's revision with its slashes."""
    path = re.sub(r"^(models(/|$))+", "", path)
    return re.sub(r"^([^/]+/[^/@]+)@refs/(pr|convert)/", r"\1@refs%2F\2%2F", path)


@lru_cache(maxsize=1024)  # the URIs of a batch share all but their last segments
def check_segment(segment: str) -> str:
    # Some S3 servers split keys at backslashes too.
    if not segment or {".", ".."} & set(segment.split("\\")):
        raise ValueError("a path may hold no `.`, `..` or empty part.")
    if _NOT_IN_A_NAME.search(segment):
        raise ValueError("a name in a path may hold no control character and no encoded slash.")
    if len(segment.encode()) > MAX_SEGMENT_BYTES:
        raise ValueError(f"a name in a path is at most {MAX_SEGMENT_BYTES} bytes long.")
    return segment


def canonical_file_uri(text: str) -> str:
    uri = Uri.parse(text.strip()).within_depth()
    is_model = uri.scheme == "models" and any("@" in name or LOGGED_MODEL_ID.fullmatch(name) for name in uri.segments)
    if text.strip().endswith("/") or (len(uri.segments) < (3 if uri.scheme == "hf" else 2) and not is_model):
        example = "version, such as {}3" if uri.scheme == "models" else "file, such as {}model.onnx"
        raise ValueError(f"this names a folder or a bucket. Name a {example.format(uri.as_prefix)}.")
    return str(uri)


def canonical_prefix(text: str) -> str:
    return str(Uri.parse(text.strip()).within_depth())


FileUri = Annotated[str, Field(max_length=MAX_URI_BYTES), AfterValidator(canonical_file_uri)]
Prefix = Annotated[str, Field(max_length=MAX_URI_BYTES), AfterValidator(canonical_prefix)]
