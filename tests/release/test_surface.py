"""What a release offered to programs may only grow."""

import pytest

from tests.release import compatibility
from tests.release.recordings import RELEASES, describe_surface, read

pytestmark = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture(scope="module")
def today():
    return describe_surface()


@pytest.fixture
def released(release):
    return read(release, "surface.json")


def test_python_names_and_signatures(released, today):
    assert list(compatibility.python_breaks(released["python"], today["python"])) == []


def test_error_codes(released, today):
    assert set(released["error_codes"]) - set(today["error_codes"]) == set()


def test_commands_arguments_and_flags(released, today):
    assert list(compatibility.command_breaks(released["commands"], today["commands"])) == []


@pytest.mark.parametrize("schema", ["settings", "pipeline"])
def test_schema(released, today, schema):
    assert list(compatibility.schema_breaks(released[schema], today[schema])) == []


def test_routes(release, local):
    today = local.http.get("/openapi.json").json()
    assert list(compatibility.openapi_breaks(read(release, "openapi.json"), today)) == []
