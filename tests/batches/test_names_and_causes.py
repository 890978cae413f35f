"""Globs, destinations, the grouping of failures, and CSV cells."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxmill.core.schemas.batches import BatchRow
from onnxmill.core.schemas.jobs import JobError
from onnxmill_service.batches.destinations import Destination, ModelIdentity
from onnxmill_service.batches.reports import group_failures, stream_csv
from onnxmill_service.batches.schemas import Selection
from onnxmill_service.errors import InvalidRequest
from onnxmill_service.uris import Uri

PATHS = ["top.onnx", "bert/onnx/Model.ONNX", "bert/onnx/model_q4.onnx", "bert/model.onnx.data", "old/x.pb"]


@pytest.mark.parametrize(
    ("globs", "selected"),
    [
        ({}, [0, 1, 2]),
        ({"include": ["model_*.onnx", "*.pb"]}, [2, 4]),
        ({"include": ["**/*.onnx"]}, [0, 2]),
        ({"exclude": ["bert/*"]}, [0]),
        ({"include": ["bert/onnx/*"], "exclude": ["*_q?.onnx"]}, [1]),
    ],
)
def test_globs_select_by_name_or_by_path(globs, selected):
    assert [index for index, path in enumerate(PATHS) if Selection.parse(globs).selects(path)] == selected


@pytest.mark.parametrize(
    ("text", "path", "naming", "expected"),
    [
        ("s3://out", "a/b.onnx", ModelIdentity(), "s3://out/a/b.onnx"),
        ("s3://out/x.onnx/", "a/b.onnxtxt", ModelIdentity(), "s3://out/x.onnx/a/b.onnx"),
        ("s3://out/latest.onnx", "a/b.onnx", ModelIdentity(), "s3://out/latest.onnx"),
        ("s3://out/v2-{path}", "a/{stem}.onnx", ModelIdentity(), "s3://out/v2-a/{stem}.onnx"),
        ("s3://out/{model}/{stem}.onnx", "bert/onnx/m.v1.onnx", ModelIdentity(), "s3://out/bert/m.v1.onnx"),
        ("s3://out/{model}/1/model.onnx", "resnet.onnx", ModelIdentity(), "s3://out/resnet/1/model.onnx"),
        ("s3://out/{model}/{version}", "m.onnx", ModelIdentity("acme/bert", "3"), "s3://out/acme/bert/3/m.onnx"),
        ("file:///my%20out/{path}", "50%25 é.onnx", ModelIdentity(), "file:///my%20out/50%2525%20%C3%A9.onnx"),
    ],
)
def test_a_destination_mirrors_or_follows_its_template(text, path, naming, expected):
    destination = Destination.parse(text)
    assert str(place := destination.place(path, naming)) == expected
    assert destination.could_hold(place)


@pytest.mark.parametrize(
    ("source", "given", "expected"),
    [
        ("hf://acme/bert@v2/onnx/model.onnx", ModelIdentity(), ("bert", "v2")),
        ("hf://acme/bert/model.onnx", ModelIdentity(), ("bert", None)),
        ("hf://acme/bert@0a1b/model.onnx", ModelIdentity(version="v3"), ("bert", "v3")),
        ("models:/churn/7/model.onnx", ModelIdentity(), ("churn", "7")),
        ("s3://zoo/bert@2/model.onnx", ModelIdentity(), (None, None)),
    ],
)
def test_a_hub_and_a_registry_name_their_models(source, given, expected):
    assert given.completed_from(Uri.parse(source)) == expected


_PIECES = st.sampled_from(["{path}", "{stem}", "{model}", "{version}", "/", ".", "..", "a", "[", "*", "{", ".onnx"])
_TEXTS = st.lists(_PIECES, max_size=6).map("".join)


@given(template=_TEXTS, model=_TEXTS, version=_TEXTS)
def test_no_name_leads_out_of_the_fixed_prefix(template, model, version):
    try:
        place = Destination.parse(f"s3://out/ours/{template}").place("a/...onnx", ModelIdentity(model, version))
    except (ValueError, InvalidRequest):
        return
    assert str(place).startswith("s3://out/ours/") and not {"", ".", ".."} & set(place.segments)


def test_messages_that_differ_only_in_particulars_share_a_cause():
    messages = [
        ("unknown_name", "The model has no tensor 'ids'. Did you mean 'input_ids'?"),
        ("source_not_found", "There is no file at s3://zoo/a.onnx. Check its name."),
        ("unknown_name", "The model has no tensor 'ids'."),
        ("invalid_model", "'a. B.onnx' is cut short: it has 1,024 of 9,000 bytes. Copy it again."),
        ("source_not_found", "There is no file at s3://zoo/b.onnx. Check its name."),
        ("invalid_model", '"it\'s.onnx" is cut short: it has 17 of 9,000 bytes. Copy it again.'),
        ("invalid_model", "'c.onnx' is a Git LFS pointer."),
        ("unknown_name", "The model has no tensor 'ids'. Did you mean 'id'?"),
        ("requirement_not_met", "The model does not meet the requirement:\n- Erf is forbidden\n- Loop is forbidden"),
    ]
    groups = group_failures((str(n), JobError(code=code, message=text)) for n, (code, text) in enumerate(messages))
    assert [(group.cause, group.sources) for group in groups] == [
        ("The model has no tensor 'ids'", ["0", "2", "7"]),
        ("There is no file at …", ["1", "4"]),
        ("… is cut short: it has … of 9,000 bytes", ["3", "5"]),
        ("'c.onnx' is a Git LFS pointer", ["6"]),
        ("The model does not meet the requirement: Erf is forbidden", ["8"]),
    ]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "123456789012e34567890123"])
def test_a_cell_stays_text_in_a_spreadsheet(text):
    row = BatchRow(source='s3://zoo/é,"b".onnx', destination="s3://out/a.onnx", state="failed", error_message=text)
    [cells] = csv.DictReader(io.StringIO(b"".join(stream_csv([row])).decode("utf-8-sig"), newline=""))
    assert (cells["error_message"], cells["source"], cells["digest"]) == (f"'{text}", row.source, "")
