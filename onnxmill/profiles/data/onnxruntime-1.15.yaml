# Written by `onnxmill probe`.
runtime: {name: onnxruntime, version: '1.15'}
measured_on: onnxruntime 1.15.1
opset: {min: 11, max: 19}
preferred_opset: 17
ir_version: 9
domains: [ai.onnx]
allow_ops: [Abs, And, BatchNormalization, BitShift, BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor, Ceil, Celu, Clip,
    Compress, Concat, Constant, ConstantOfShape, ConvInteger, CumSum, DFT, Dropout, DynamicQuantizeLinear, Exp,
    Expand, Flatten, Floor, Gather, GatherElements, GatherND, IsNaN, LayerNormalization, LeakyRelu, Log, LogSoftmax,
    LpNormalization, MatMul, MatMulInteger, MaxPool, Mod, Neg, NonMaxSuppression, Not, OneHot, Or, PRelu, Pow,
    QLinearConv, QLinearMatMul, RandomNormal, RandomUniform, Range, Reciprocal, ReduceLogSumExp, ReduceSum,
    ReduceSumSquare, ReverseSequence, Round, STFT, ScatterElements, ScatterND, Shape, Shrink, Sigmoid, Sign, Sin,
    Slice, Softmax, Split, Sqrt, Squeeze, Sum, Tanh, Tile, Transpose, Unsqueeze, Xor]
operators:
  Acos: {dtypes: [float32, float16]}
  Acosh: {dtypes: [float32, float16]}
  Add: {dtypes: [float32, float16, float64, int32, int64]}
  ArgMax: {dtypes: [float32, float16, float64, int32, int8, uint8]}
  ArgMin: {dtypes: [float32, float16, float64, int32]}
  Asin: {dtypes: [float32, float16]}
  Asinh: {dtypes: [float32, float16]}
  Atan: {dtypes: [float32, float16]}
  Atanh: {dtypes: [float32, float16]}
  AveragePool: {dtypes: [float32, float16], attributes: {dilations: [1]}, opset: {max: 18}}
  Cast: {opset: {max: 18}}
  CastLike: {opset: {max: 18}}
  Conv: {dtypes: [float32, float16]}
  ConvTranspose: {dtypes: [float32, float16]}
  Cos: {dtypes: [float32, float16]}
  Cosh: {dtypes: [float32, float16]}
  DepthToSpace: {dtypes: [float32, float16, float64]}
  DequantizeLinear: {dtypes: [uint8, int32, int8], opset: {max: 18}}
  Det: {dtypes: [float32, float16]}
  Div: {dtypes: [float32, float16, float64, int32, int64]}
  Einsum: {dtypes: [float32, float16, float64, int32, int64]}
  Elu: {dtypes: [float32, float16]}
  Equal: {dtypes: [float32, float16, float64, int32, int64, bool], opset: {max: 18}}
  Erf: {dtypes: [float32, float16]}
  EyeLike: {dtypes: [float32, float16, float64, int32, int64]}
  GRU: {dtypes: [float32, float16]}
  Gemm: {dtypes: [float32, float16, float64]}
  GlobalAveragePool: {dtypes: [float32, float16]}
  GlobalLpPool: {dtypes: [float32, float16]}
  GlobalMaxPool: {dtypes: [float32, float16]}
  Greater: {dtypes: [float32, float16, float64, int32, int64]}
  GreaterOrEqual: {dtypes: [float32, float16, float64, int32, int64]}
  GridSample: {dtypes: [float32, float16]}
  HardSigmoid: {dtypes: [float32, float16]}
  HardSwish: {dtypes: [float32, float16]}
  Hardmax: {dtypes: [float32, float16]}
  Identity: {opset: {max: 18}}
  If: {opset: {max: 18}}
  InstanceNormalization: {dtypes: [float32, float16]}
  IsInf: {dtypes: [float32, float64]}
  LRN: {dtypes: [float32, float16]}
  LSTM: {dtypes: [float32, float16]}
  Less: {dtypes: [float32, float16, float64, int32, int64]}
  LessOrEqual: {dtypes: [float32, float16, float64, int32, int64]}
  Loop: {opset: {max: 18}}
  LpPool: {dtypes: [float32, float16]}
  Max: {dtypes: [float32, float16, float64, int32, int64]}
  Mean: {dtypes: [float32, float16]}
  MeanVarianceNormalization: {dtypes: [float32]}
  Min: {dtypes: [float32, float16, float64, int32, int64]}
  Mish: {dtypes: [float32, float16]}
  Mul: {dtypes: [float32, float16, float64, int32, int64]}
  NonZero: {dtypes: [float32, float16, int32, int64, uint8, bool]}
  Pad: {attributes: {mode: [constant, reflect, edge]}, opset: {max: 18}}
  QuantizeLinear: {dtypes: [float32], opset: {max: 18}}
  RNN: {dtypes: [float32, float16]}
  RandomNormalLike: {dtypes: [float32, float16, float64]}
  RandomUniformLike: {dtypes: [float32, float16, float64]}
  ReduceL1: {dtypes: [float32, float16, int32, int64]}
  ReduceL2: {dtypes: [float32, float16, int32, int64]}
  ReduceLogSum: {dtypes: [float32, float16, int32, int64]}
  ReduceMax: {dtypes: [float32, float16, float64, int32, int64, int8, uint8]}
  ReduceMean: {dtypes: [float32, float16, float64, int32]}
  ReduceMin: {dtypes: [float32, float16, float64, int32, int64, int8, uint8]}
  ReduceProd: {dtypes: [float32, float16, int32, int64]}
  Relu: {dtypes: [float32, float16, float64, int32, int8]}
  Reshape: {opset: {max: 18}}
  Resize: {dtypes: [float32, float16, int32, int8, uint8]}
  RoiAlign: {dtypes: [float32]}
  Scan: {opset: {max: 18}}
  Selu: {dtypes: [float32, float16]}
  Sinh: {dtypes: [float32, float16]}
  Size: {opset: {max: 18}}
  Softplus: {dtypes: [float32, float16]}
  Softsign: {dtypes: [float32, float16]}
  SpaceToDepth: {dtypes: [float32, float16, float64]}
  Sub: {dtypes: [float32, float16, float64, int32, int64]}
  Tan: {dtypes: [float32, float16]}
  ThresholdedRelu: {dtypes: [float32, float16]}
  TopK: {dtypes: [float32, float16, float64, int32, int64]}
  Trilu: {dtypes: [float32, float16, float64, int64]}
  Unique: {dtypes: [float32, float16, int64, int8]}
  Where: {dtypes: [float32, float16, float64, int32, int64, uint8]}
