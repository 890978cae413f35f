"""The version steps that need no adapter, and the operators that have no older form."""

from onnxmill.opsets.registry import all_adapters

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
    """Say whether this revision is understood. One with an adapter for one direction is harmless in the other."""
    adapters = all_adapters()
    return (
        (op_type, version) in HARMLESS or (op_type, version, "up") in adapters or (op_type, version, "down") in adapters
    )
