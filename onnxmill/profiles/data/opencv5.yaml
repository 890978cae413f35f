# Written by `onnxmill probe`.
runtime: {name: opencv, version: '5'}
measured_on: opencv 5.1.0
opset: {min: 11, max: 23}
preferred_opset: 17
ir_version: 14
domains: [ai.onnx]
allow_ops: [Abs, Acos, Acosh, Add, And, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, BitwiseAnd, BitwiseNot, BitwiseOr,
    BitwiseXor, CastLike, Ceil, Celu, Clip, Compress, Concat, Constant, ConstantOfShape, ConvInteger, Cos, Cosh,
    CumSum, DFT, Det, Div, Dropout, DynamicQuantizeLinear, Elu, Erf, Exp, Expand, EyeLike, Flatten, Floor, Gather,
    GatherElements, GatherND, Gelu, Greater, GreaterOrEqual, GroupNormalization, HardSigmoid, HardSwish, Hardmax,
    Identity, If, InstanceNormalization, LeakyRelu, Less, LessOrEqual, Log, MatMul, MatMulInteger, Max, MaxPool,
    Mean, Min, Mish, Mod, Mul, NonMaxSuppression, NonZero, Not, OneHot, Or, Pow, QLinearConv, QLinearMatMul,
    RMSNormalization, Range, Reciprocal, ReduceL1, ReduceL2, ReduceMax, ReduceMin, ReduceProd, ReduceSum,
    ReduceSumSquare, Reshape, RotaryEmbedding, Round, Scan, ScatterElements, ScatterND, Selu, Shape, Sigmoid, Sign,
    Sin, Sinh, Size, Slice, Softplus, Softsign, Split, Sqrt, Squeeze, Sub, Sum, Tan, Tanh, ThresholdedRelu, Tile,
    TopK, Transpose, Trilu, Unsqueeze, Xor]
operators:
  Attention: {dtypes: [float32, float16]}
  AveragePool: {dtypes: [float32, float16]}
  BatchNormalization: {dtypes: [float32, float16]}
  BitShift: {min_rank: 1}
  Cast: {attributes: {to: [1, 3, 6, 7, 9, 10, 11]}}
  Conv: {dtypes: [float32, float16]}
  ConvTranspose: {dtypes: [float32, float16]}
  DepthToSpace: {dtypes: [float32, float16, float64, int64, int8, uint8]}
  DequantizeLinear: {dtypes: [uint8, int32, int8]}
  Einsum: {dtypes: [float32, float16, float64]}
  Equal: {dtypes: [float32, float16, float64, int32, int64, int8, uint8]}
  GRU: {dtypes: [float32, float16]}
  Gemm: {dtypes: [float32, float16, float64]}
  GlobalAveragePool: {dtypes: [float32, float16]}
  GlobalMaxPool: {dtypes: [float32, float16]}
  GridSample: {dtypes: [float32, float16]}
  IsInf: {min_rank: 1}
  IsNaN: {min_rank: 1}
  LRN: {dtypes: [float32, float16]}
  LSTM: {dtypes: [float32, float16], absent_inputs: [4]}
  LayerNormalization: {dtypes: [float32, float64]}
  LogSoftmax: {dtypes: [float32, float16]}
  LpNormalization: {dtypes: [float32, float16]}
  LpPool: {dtypes: [float32, float16]}
  Neg: {dtypes: [float32, float16, float64, int32, int64]}
  PRelu: {dtypes: [float32]}
  Pad: {max_rank: 5}
  QuantizeLinear: {dtypes: [float32]}
  RNN: {dtypes: [float32, float16]}
  RandomNormalLike: {dtypes: [float32, float16, float64]}
  ReduceLogSum: {dtypes: [float32, float16, float64]}
  ReduceLogSumExp: {dtypes: [float32, float16, float64]}
  ReduceMean: {dtypes: [float32, float16, float64]}
  Relu: {dtypes: [float32, float16, float64]}
  Resize: {dtypes: [float32, float16, float64], min_rank: 4, max_rank: 4}
  RoiAlign: {dtypes: [float32]}
  Shrink: {dtypes: [float32, float16, float64]}
  Softmax: {dtypes: [float32, float16]}
  SpaceToDepth: {dtypes: [float32, float16, float64, int64, int8, uint8]}
  Unique: {dtypes: [float32, float16, float64, int32, int64, int8, uint8]}
  Where: {dtypes: [float32, float16, float64, int32, int64, int8, uint8]}
traps: [gelu-halved-last]
