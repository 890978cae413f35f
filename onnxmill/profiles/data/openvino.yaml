# Written by `onnxmill probe`.
runtime: {name: openvino}
measured_on: openvino 2026.5.1
opset: {min: 11, max: 23}
preferred_opset: 17
ir_version: 14
domains: [ai.onnx]
allow_ops: [Abs, Acos, Acosh, Add, And, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, Attention, AveragePool,
    BatchNormalization, BitShift, BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor, Cast, CastLike, Ceil, Celu, Clip,
    Compress, Concat, Constant, ConstantOfShape, Conv, ConvInteger, ConvTranspose, Cos, Cosh, CumSum, DepthToSpace,
    Div, DynamicQuantizeLinear, Einsum, Elu, Equal, Erf, Exp, Expand, EyeLike, Flatten, Floor, Gather,
    GatherElements, GatherND, Gelu, Gemm, GlobalAveragePool, GlobalLpPool, GlobalMaxPool, Greater, GreaterOrEqual,
    GroupNormalization, HardSigmoid, HardSwish, Hardmax, Identity, If, InstanceNormalization, IsInf, IsNaN, LRN,
    LayerNormalization, LeakyRelu, Less, LessOrEqual, Log, LogSoftmax, Loop, LpNormalization, LpPool, MatMul,
    MatMulInteger, Max, MaxPool, Mean, MeanVarianceNormalization, Min, Mish, Mod, Mul, Neg, NonMaxSuppression,
    NonZero, Not, OneHot, Or, PRelu, Pow, QLinearConv, QLinearMatMul, RMSNormalization, RNN, RandomNormal,
    RandomUniform, Range, Reciprocal, ReduceL1, ReduceL2, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin,
    ReduceProd, ReduceSum, ReduceSumSquare, Relu, Reshape, ReverseSequence, RotaryEmbedding, Round, STFT, Scan,
    ScatterElements, ScatterND, Selu, Shape, Shrink, Sigmoid, Sign, Sin, Sinh, Size, Softmax, Softplus, Softsign,
    SpaceToDepth, Split, Sqrt, Squeeze, Sum, Tan, Tanh, ThresholdedRelu, Tile, TopK, Transpose, Trilu, Unique, Where,
  Xor]
operators:
  DFT: {dtypes: [float32, float16]}
  DequantizeLinear: {dtypes: [uint8, int32, int8]}
  GRU: {dtypes: [float32, float16]}
  GridSample: {dtypes: [float32, float16, float64]}
  LSTM: {dtypes: [float32, float16]}
  Pad: {attributes: {mode: [constant, reflect, edge]}}
  QuantizeLinear: {dtypes: [float32]}
  RandomNormalLike: {dtypes: [float32, float16, float64]}
  RandomUniformLike: {dtypes: [float32]}
  ReduceLogSum: {dtypes: [float32, float16, float64]}
  Resize: {dtypes: [float32, float16, float64, int64], attributes: {coordinate_transformation_mode: [half_pixel,
          asymmetric, align_corners, pytorch_half_pixel], antialias: [0]}}
  Slice: {constant_inputs: [3]}
  Sub: {dtypes: [float32, float16, float64, int32, int64, int8]}
  Unsqueeze: {constant_inputs: [1]}
