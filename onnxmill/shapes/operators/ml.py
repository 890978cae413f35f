"""The `ai.onnx.ml` operators for which onnx infers no shape, or only at some versions."""

import functools

import onnx_ir as ir

from onnxmill.shapes.context import InferenceContext, rule
from onnxmill.shapes.expressions import Size, product
from onnxmill.shapes.values import AbstractValue, tensor

ml = functools.partial(rule, domain="ai.onnx.ml")


@ml("Binarizer CategoryMapper Imputer LabelEncoder Normalizer Scaler")
def keep_shape(ctx: InferenceContext) -> AbstractValue:
    return tensor(ctx.shape(0))


def _rows(ctx: InferenceContext) -> "Size | None":
    """A vector is one row."""
    if not ctx.has_shape(0):
        return None
    return ctx.shape(0)[0] if len(ctx.shape(0)) > 1 else 1


@ml("LinearRegressor SVMRegressor TreeEnsembleRegressor")
def regressor(ctx: InferenceContext) -> AbstractValue:
    return tensor([_rows(ctx), ctx.attribute("targets", None) or ctx.attribute("n_targets", 1)])


@ml("LinearClassifier SVMClassifier TreeEnsembleClassifier")
def classifier(ctx: InferenceContext) -> list[AbstractValue]:
    texts = ctx.attribute("classlabels_strings", None)
    classes = len(texts or ctx.attribute("classlabels_ints", None) or ctx.attribute("classlabels_int64s"))
    scores: int | None = classes
    if ctx.node.op_type == "LinearClassifier":
        scores = 2 if classes == 2 else len(ctx.attribute("intercepts", ())) or None
    elif ctx.node.op_type == "SVMClassifier" and classes > 2 and not ctx.attribute("prob_a", None):
        scores = classes * (classes - 1) // 2 if sum(ctx.attribute("vectors_per_class", ())) else classes
    return [tensor([_rows(ctx)], ir.DataType.STRING if texts else ir.DataType.INT64), tensor([_rows(ctx), scores])]


@ml("FeatureVectorizer")
def feature_vectorizer(ctx: InferenceContext) -> AbstractValue:
    return tensor([_rows(ctx), sum(ctx.attribute("inputdimensions"))])


@ml("ArrayFeatureExtractor")
def array_feature_extractor(ctx: InferenceContext) -> AbstractValue:
    outer = ctx.shape(0)[:-1]
    # From a vector, onnxruntime makes one row and onnx a vector.
    return tensor([*outer, product(ctx.shape(1))] if outer else None)
