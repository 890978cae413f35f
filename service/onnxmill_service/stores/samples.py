"""Finds the files that a URI in `verify.samples` stands for: one file, or the samples under a prefix or a glob."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from onnxmill.core.errors import SourceNotFound
from onnxmill.core.sample_files import SAMPLE_FORMS, has_wildcard, is_sample_file
from onnxmill_service.stores.registry import source_for
from onnxmill_service.uris import Uri, canonical_file_uri


def sample_files(uri: Uri, check_read: Callable[[Uri], None]) -> Iterator[tuple[str, Uri]]:
    """Yield each file, with its path from the prefix. A name that exists is never taken for a glob."""
    if _is_a_file(uri):
        yield uri.name, uri
        return
    before_wildcards = Uri(uri.scheme, tuple(takewhile(lambda segment: not has_wildcard(segment), uri.segments)))
    for root in dict.fromkeys([uri, before_wildcards]):
        check_read(root)
        pattern, is_found = uri.segments[len(root.segments) :], False
        for file in source_for(root).list(root):
            # A hub answers with a commit in place of the branch, so the names are counted and not compared.
            names = file.uri.segments[len(root.segments) :]
            if is_sample_file("/".join(names)) and _matches(names, pattern):
                is_found = True
                yield "/".join(names), file.uri
        if is_found:
            return
    raise SourceNotFound(f"There is no file at {uri}, and no sample under it. {SAMPLE_FORMS}")


def _is_a_file(uri: Uri) -> bool:
    try:
        canonical_file_uri(str(uri))
    except ValueError:
        return False  # a bucket, or a hub's repository
    file = source_for(uri).stat(uri)
    return file is not None and file.size > 0  # some S3 servers describe a folder as an empty file


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Say whether the glob matches the file, or a folder above it."""
    ends = {0}
    for part in pattern:
        if part == "**":
            ends = set(range(min(ends, default=len(names)), len(names)))
        else:
            ends = {end + 1 for end in ends if end < len(names) and fnmatchcase(names[end], part)}
    return bool(ends)
