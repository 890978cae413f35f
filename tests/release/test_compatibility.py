"""The comparisons themselves: each break that is planted in a real surface is caught, and growth is not."""

import json

import pytest

from tests.release import compatibility
from tests.release.recordings import read

GONE = object()
SUBMIT = "paths|/v1/jobs|post|"
JOB = "components|schemas|Job|"
REQUEST = "components|schemas|JobRequest|"
STAGE = "components|schemas|Progress|properties|stage|"
POLICY = "$defs|InferShapes|properties|policy|"
COMPARISONS = {
    "python": compatibility.python_breaks,
    "commands": compatibility.command_breaks,
    "settings": compatibility.schema_breaks,
    "pipeline": compatibility.schema_breaks,
    "openapi": compatibility.openapi_breaks,
}


def released(part):
    return read("0.1.0", "openapi.json") if part == "openapi" else read("0.1.0", "surface.json")[part]


def breaks_after(part, path, change):
    """Set, remove or pass through a function what lies at the path, and compare with the release."""
    holder = changed = released(part)
    *way, last = (int(key) if key.isdigit() and len(key) == 1 else key for key in path.split("|"))
    for key in way:
        holder = holder[key]
    if change is GONE:
        del holder[last]
    else:
        holder[last] = change(holder[last]) if callable(change) else change
    return "\n".join(COMPARISONS[part](released(part), changed))


def plus(item):
    return lambda items: [*items, item]


def keyword(default):
    return {"name": "new", "kind": "KEYWORD_ONLY", "default": default}


@pytest.mark.parametrize(
    ("part", "path", "change", "message"),
    [
        ("python", "rewrite().rules.matches", GONE, "matches is gone"),
        ("python", "Report.before.nodes|types", plus("NoneType"), "may now hold"),
        ("python", "run|parameters", lambda parameters: parameters[::-1], "cannot be passed as before"),
        ("python", "run|parameters|1|kind", "KEYWORD_ONLY", "cannot be passed as before"),
        ("python", "rewrite|parameters|3|default", "True", "default of require_match"),
        ("python", "run|parameters", plus(keyword(None)), "new is newly required"),
        ("commands", "onnxmill keys list", GONE, "keys list is gone"),
        ("commands", "onnxmill convert|options|-o", GONE, "-o is gone"),
        ("commands", "onnxmill convert|arguments", [], "1 is gone"),
        ("commands", "onnxmill convert|options|--opset|required", True, "newly required"),
        ("commands", "onnxmill convert|options|--json|is_flag", False, "number of values"),
        ("commands", "onnxmill convert|options|--verify|default", "none", "default of --verify"),
        ("commands", "onnxmill convert|options|--verify|choices", ["auto"], "fewer choices"),
        ("settings", "properties|ONNXMILL_STORE", GONE, "ONNXMILL_STORE is gone"),
        ("settings", "properties|ONNXMILL_MAX_CRASHES|minimum", 2, "stricter minimum"),
        ("pipeline", POLICY + "default", "strict", "the default was 'refine'"),
        ("pipeline", POLICY + "default", GONE, "lost its default"),
        ("pipeline", POLICY + "enum", ["refine"], "fewer values"),
        ("pipeline", "$defs|Rule|properties|where", GONE, "<rewrite>.rules[].where is gone"),
        ("pipeline", "$defs|Rule|required", plus("where"), "newly required"),
        ("pipeline", "$defs|Simplify", {"type": "object"}, "<simplify> no longer takes"),
        ("openapi", "paths|/v1/jobs|post", GONE, "POST /v1/jobs is gone"),
        ("openapi", SUBMIT + "responses|202", GONE, "no longer answers 202"),
        ("openapi", "paths|/v1/jobs|get|parameters", [], "query:state is gone"),
        ("openapi", REQUEST + "properties|overwrite", GONE, "overwrite is gone"),
        ("openapi", REQUEST + "required", plus("destination"), "destination is newly required"),
        ("openapi", "components|schemas|TensorSummary|properties|shape", GONE, "inputs[].shape is gone"),
        ("openapi", JOB + "properties|attempt|type", "string", "attempt may now be string"),
        ("openapi", JOB + "required", [], "id may now be missing"),
        ("openapi", JOB + "properties|state|enum", plus("paused"), "state is a closed list"),
        ("openapi", JOB + "properties|queue|enum", GONE, "queue is a closed list"),
        ("openapi", STAGE + "anyOf|0|enum", plus("tune"), "stage is a closed list"),
        ("openapi", "components|schemas|Verification|properties|level|enum", plus("best"), "level is a closed list"),
    ],
)
def test_a_break_is_caught(part, path, change, message):
    assert message in breaks_after(part, path, change)


@pytest.mark.parametrize(
    ("part", "path", "change"),
    [
        ("python", "run|parameters", plus(keyword("None"))),
        ("commands", "onnxmill convert|options|--verify|choices", plus("new")),
        ("pipeline", POLICY + "enum", plus("new")),
        ("pipeline", "properties|steps|items", lambda steps: {"anyOf": [steps, {"type": "object"}]}),
        ("pipeline", "properties|steps|maxItems", GONE),
        ("openapi", JOB + "properties|new", {"type": "string"}),
        ("openapi", REQUEST + "required", []),
        ("openapi", STAGE + "anyOf", lambda forms: [{"type": "string", "enum": [*forms[0]["enum"], "waiting"]}]),
    ],
)
def test_growth_is_no_break(part, path, change):
    assert breaks_after(part, path, change) == ""


def test_renamed_classes_are_no_break():
    old = released("openapi")
    new = json.loads(json.dumps(old).replace("#/components/schemas/", "#/components/schemas/New"))
    new["components"]["schemas"] = {f"New{name}": schema for name, schema in new["components"]["schemas"].items()}
    assert list(compatibility.openapi_breaks(old, new)) == []


@pytest.mark.parametrize("new", [{}, {"a": []}, {"a": [{"b": 2}]}, {"a": [{"c": 1}]}, {"a": None}])
def test_a_loss_is_caught(new):
    assert len(list(compatibility.losses({"a": [{"b": 1}]}, new))) == 1
