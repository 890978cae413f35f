"""A class's name says which class it is, wherever in the source a reader meets it."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE_FOLDERS = ("onnxmill", "cli", "service", "workers", "migrations")


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(str(path.relative_to(ROOT)))
    assert {"Pipeline", "Settings", "Worker"} <= set(places)
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
