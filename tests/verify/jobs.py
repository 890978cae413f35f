"""Runs pipelines on graphs written as ONNX text, and verifies results that no step would make."""

import onnx
import onnx.parser
import pytest

import onnxmill
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.verify.history import History
from onnxmill.verify.verifier import verify

INFER = {"type": "infer_shapes"}


def rewrite(match, replace, **options):
    return {
        "type": "rewrite",
        "rules": [{"name": "mine", "match": match, "replace": replace, **options}],
        "require_match": True,
    }


EXACT_RELU = rewrite("Relu(x)", "Max(x, 0)")
WRONG_RELU = rewrite("Relu(x)", "Abs(x)")
ADD_TO_SUB = rewrite("Add(a, b)", "Sub(a, b)")


class Jobs:
    def __init__(self, folder):
        self.folder = folder
        self.output = folder / "out" / "result.onnx"
        self.output.parent.mkdir()

    def file(self, model, name="source.onnx", opset=18):
        if isinstance(model, str):
            header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1, "local": 1]>'
            model = onnx.parser.parse_model(model if model.lstrip().startswith("<") else header + model)
        if not isinstance(model, onnx.ModelProto):
            return model
        onnx.save(model, self.folder / name)
        return self.folder / name

    def run(self, model, *steps, opset=18, **options):
        pipeline = {"steps": list(steps), "verify": options}
        return onnxmill.run(pipeline, self.file(model, opset=opset), self.output).verification

    def refused(self, model, *steps, code="verification_failed", **options):
        self.output.unlink(missing_ok=True)
        with pytest.raises(onnxmill.Error) as caught:
            self.run(model, *steps, **options)
        assert caught.value.code == code, caught.value
        assert not self.output.exists()
        return caught.value

    def compare(self, source, result, **options):
        """Verify a result about which no step has said anything."""
        source, result = self.file(source), self.file(result, "tampered.onnx")
        history = History(onnxmill.load(source), VerifyOptions(**options))
        history.finish()
        return verify(source, result, VerifyOptions(**options), history)

    def told_apart(self, source, result, **options):
        with pytest.raises(onnxmill.Error) as caught:
            self.compare(source, result, **options)
        assert caught.value.code == "verification_failed", caught.value
        return caught.value
