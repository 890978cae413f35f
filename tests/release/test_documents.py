"""The pipelines, reports and answers of a release still parse, and lose nothing on the way back."""

import json
import re

import pytest

import onnxmill
from tests.release.compatibility import losses
from tests.release.recordings import RELEASES, read

pytestmark = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture
def answers(release):
    return read(release, "sqlite/answers.json")


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from objects_in(item)


def all_named(key, answers):
    found = [holder[key] for holder in objects_in(answers) if isinstance(holder.get(key), dict)]
    assert found
    return found


def test_the_recording_has_every_option_and_every_steps_report(release, answers):
    definitions = read(release, "surface.json")["pipeline"]["$defs"]
    parts = list(objects_in(all_named("pipeline", answers)))
    reported = {step["type"] for report in all_named("report", answers) for step in report["steps"]}
    for name, definition in definitions.items():
        options = definition.get("properties", {})
        step = options.get("type", {}).get("const")
        assert options.keys() <= {key for part in parts if part.get("type") == step for key in part}, name
        assert step is None or step in reported


def test_pipelines_of_jobs_triggers_and_statements(answers):
    for stored in all_named("pipeline", answers):
        pipeline = onnxmill.Pipeline.from_text(json.dumps(stored))
        assert pipeline.model_dump(mode="json", exclude_unset=True) == stored
        for step, options in zip(pipeline.steps, stored["steps"], strict=True):
            assert [name for name in options if not hasattr(step, name)] == []


def test_reports(answers):
    for stored in all_named("report", answers):
        assert list(losses(stored, onnxmill.Report.model_validate(stored).model_dump(mode="json"))) == []


@pytest.mark.parametrize(
    ("kind", "route"),
    [
        ("Job", r"/v1/jobs/\w+"),
        ("Batch", r"/v1/batches/\w+"),
        ("BatchReport", r"/v1/batches/\w+/report"),
        ("Lineage", r"/v1/models/.+/lineage"),
    ],
)
def test_answers(answers, kind, route):
    stored = [answer for asked, answer in answers.items() if re.fullmatch(route, asked)]
    parsed = [getattr(onnxmill, kind).model_validate(answer) for answer in stored]
    assert stored
    assert list(losses(stored, [answer.model_dump(mode="json", by_alias=True) for answer in parsed])) == []
