"""The `ai.onnx.ml` operators for which onnx infers no shape, or only at some versions."""

import functools

import onnx_ir as ir

from onnxmill.shapes.call import Call
from onnxmill.shapes.expressions import Size, product
from onnxmill.shapes.facts import Fact, tensor
from onnxmill.shapes.registry import rule

ml = functools.partial(rule, domain="ai.onnx.ml")


@ml("Binarizer CategoryMapper Imputer LabelEncoder Normalizer Scaler")
def keep_shape(call: Call) -> Fact:
    return tensor(call.shape(0))


def _rows(call: Call) -> "Size | None":
    """A vector is one row."""
    if not call.has_shape(0):
        return None
    return call.shape(0)[0] if len(call.shape(0)) > 1 else 1


@ml("LinearRegressor SVMRegressor TreeEnsembleRegressor")
def regressor(call: Call) -> Fact:
    return tensor([_rows(call), call.attribute("targets", None) or call.attribute("n_targets", 1)])


@ml("LinearClassifier SVMClassifier TreeEnsembleClassifier")
def classifier(call: Call) -> list[Fact]:
    texts = call.attribute("classlabels_strings", None)
    classes = len(texts or call.attribute("classlabels_ints", None) or call.attribute("classlabels_int64s"))
    scores: int | None = classes
    if call.node.op_type == "LinearClassifier":
        scores = 2 if classes == 2 else len(call.attribute("intercepts", ())) or None
    elif call.node.op_type == "SVMClassifier" and classes > 2 and not call.attribute("prob_a", None):
        scores = classes * (classes - 1) // 2 if sum(call.attribute("vectors_per_class", ())) else classes
    return [tensor([_rows(call)], ir.DataType.STRING if texts else ir.DataType.INT64), tensor([_rows(call), scores])]


@ml("FeatureVectorizer")
def feature_vectorizer(call: Call) -> Fact:
    return tensor([_rows(call), sum(call.attribute("inputdimensions"))])


@ml("ArrayFeatureExtractor")
def array_feature_extractor(call: Call) -> Fact:
    outer = call.shape(0)[:-1]
    # From a vector, onnxruntime makes one row and onnx a vector.
    return tensor([*outer, product(call.shape(1))] if outer else None)
