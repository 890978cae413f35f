"""The version steps that need no adapter, and the operators that have no older form."""

import onnx_ir as ir

from onnxmill.decompose.building import Adapter, NodeView, Ops, Refusal
from onnxmill.graph.foreign import foreign_schema
from onnxmill.graph.schemas import versions
from onnxmill.opsets.adapters import all_adapters
from onnxmill.opsets.crossings import RETIRED, WORKAROUNDS, Crossing

# Each of these changes only prose, or the types allowed, which the converter checks for every node.
_HARMLESS = {
    6: "Gemm",
    7: "AveragePool",
    8: "Max MaxPool Mean Min Sum",
    9: "Cast Constant Flatten Gemm Greater Less MatMul PRelu",
    11: "AveragePool Constant Conv Loop LpPool MaxPool MaxUnpool NonMaxSuppression",
    12: "MaxPool",
    13: """Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal Erf Exp Expand Flatten
        Floor Gather GatherElements GatherND Gemm Greater Identity If IsNaN LRN Less Log Loop MatMul Max Mean
        MeanVarianceNormalization Min Mod Mul Neg NegativeLogLikelihoodLoss NonZero Pad Pow Reciprocal ReduceL1
        ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare Relu Reshape
        ScatterElements ScatterND Shape Sigmoid Sign Size Slice SoftmaxCrossEntropyLoss SpaceToDepth Sqrt Sub Sum
        Tanh Tile Transpose""",
    14: "Add CumSum Div Mul Sub",
    15: "Pow",
    16: "GreaterOrEqual If LeakyRelu LessOrEqual Loop PRelu Scan Where",
    19: "Constant Equal Identity If Loop Reshape Scan Shape Size",
    20: "ConstantOfShape IsInf IsNaN",
    21: """Cast CastLike Constant ConstantOfShape Flatten Identity If Loop Pad QLinearMatMul Reshape Scan Shape Size
        Squeeze Transpose Unsqueeze""",
    22: """Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det Dropout Elu EyeLike GRU
        GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish InstanceNormalization LSTM
        LpNormalization LpPool MaxRoiPool MaxUnpool Mish Multinomial NegativeLogLikelihoodLoss RNN RandomNormal
        RandomNormalLike RandomUniform RandomUniformLike RoiAlign Round Selu Sin Sinh Softplus Softsign Tan
        ThresholdedRelu""",
    23: """Cast CastLike Constant ConstantOfShape Flatten Identity If Loop Pad Reshape Scan Shape Size Squeeze Transpose
        Unsqueeze""",
    24: """Constant ConstantOfShape DequantizeLinear Flatten Identity If Loop Pad QuantizeLinear Reshape Scan Shape Size
        SplitToSequence Squeeze TopK Transpose Unsqueeze""",
    25: """Cast CastLike Constant ConstantOfShape Flatten Identity If Loop Pad QuantizeLinear Reshape
        Scan Shape Size Squeeze Transpose Unsqueeze""",
    28: """Cast Celu Compress DepthToSpace DequantizeLinear Einsum OneHot Optional OptionalGetElement OptionalHasElement
        QuantizeLinear ReduceLogSum ReduceLogSumExp ReverseSequence Unique""",
    29: "GatherND",
}
HARMLESS = frozenset((op_type, version) for version, op_types in _HARMLESS.items() for op_type in op_types.split())

NO_OLDER_FORM = {
    op_type: reason
    for reason, op_types in {
        "no older operator works on text": "RegexFullMatch StringConcat StringNormalizer StringSplit",
        "older opsets have no sequences": """ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase
            SequenceInsert SequenceLength SplitToSequence""",
        "older opsets have no optional values": "Optional OptionalGetElement OptionalHasElement",
        "older operators cannot decode its bytes": "DequantizePacked ImageDecoder",
        "older operators cannot do its integer arithmetic": "ConvInteger QLinearConv QLinearMatMul",
        "onnxmill has no decomposition for it": "Det MelWeightMatrix NonMaxSuppression RoiAlign Unique",
    }.items()
    for op_type in op_types.split()
}
"""Below its first version, such an operator is converted only if all its inputs are constant."""


def is_reviewed(op_type: str, version: int) -> bool:
    """Say whether this step is understood. A revision with an adapter for one direction is harmless in the other."""
    ups, downs = ((op_type, version, direction) in all_adapters() for direction in ("up", "down"))
    if version == versions()[op_type][0]:
        return downs or op_type in NO_OLDER_FORM
    return ups or downs or (op_type, version) in HARMLESS


def adapter_for(op_type: str, version: int, *, going_up: bool) -> Adapter | None:
    """Return what takes a node across this version of its operator, or None if the node may stay as it is."""
    if (adapter := all_adapters().get(Crossing(op_type, version, "up" if going_up else "down"))) is not None:
        return adapter
    if version == versions()[op_type][0]:
        return _fold_or_refuse
    return None if is_reviewed(op_type, version) else _refuse_unreviewed


def successor_for(node: ir.Node, source: int, target: int) -> Adapter | None:
    """Return what rebuilds an experimental operator that the source's opset has and the target's lacks."""
    all_adapters()
    if node.domain or foreign_schema(node.op_type, source) is None or foreign_schema(node.op_type, target):
        return None
    return RETIRED.get(node.op_type)


def workaround_for(op_type: str, source: int, target: int) -> Adapter | None:
    """Return what a node needs on arriving at the target, if it was not at such an opset already."""
    all_adapters()
    targets, adapter = WORKAROUNDS.get(op_type, ((), None))
    return adapter if target in targets and source != target else None


def _fold_or_refuse(node: NodeView, op: Ops) -> list[ir.Value]:
    contents = [op.contents(value) for value in node.ir.outputs]
    folded = [op.constant(array) for array in contents if array is not None]
    if len(folded) < len(contents):
        reason = NO_OLDER_FORM.get(node.op_type, "onnxmill does not know how to rebuild it")
        raise Refusal(f"{node.op_type} came with opset {node.schema.version}, and {reason}")
    return folded


def _refuse_unreviewed(node: NodeView, op: Ops) -> None:
    raise Refusal(f"the installed onnx has a version of {node.op_type} that is newer than onnxmill knows")
