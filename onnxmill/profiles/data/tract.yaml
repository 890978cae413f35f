# Written by `onnxmill probe`.
runtime: {name: tract}
measured_on: tract 0.23.9
opset: {min: 11, max: 23}
preferred_opset: 17
ir_version: 14
domains: [ai.onnx]
allow_ops: [Abs, Acos, Acosh, Add, And, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, AveragePool, BitShift, BitwiseAnd,
    BitwiseNot, BitwiseOr, BitwiseXor, CastLike, Ceil, Celu, Clip, Concat, Constant, Conv, ConvInteger,
    ConvTranspose, Cos, Cosh, DFT, DepthToSpace, Div, Dropout, DynamicQuantizeLinear, Elu, Exp, Flatten, Floor,
    Gather, GatherElements, GatherND, GlobalAveragePool, GlobalMaxPool, Greater, GreaterOrEqual, GroupNormalization,
    HardSigmoid, Hardmax, Identity, If, InstanceNormalization, LRN, LayerNormalization, Less, LessOrEqual, Log,
    LogSoftmax, LpNormalization, MatMulInteger, Max, MaxPool, Mean, MeanVarianceNormalization, Min, Mish, Mod, Mul,
    Neg, NonMaxSuppression, NonZero, Not, Or, PRelu, QLinearConv, QLinearMatMul, RMSNormalization, RandomNormal,
    RandomUniform, Range, Reciprocal, Relu, RotaryEmbedding, Scan, ScatterElements, ScatterND, Selu, Shape, Shrink,
    Sign, Sin, Sinh, Size, Softmax, Softplus, Softsign, SpaceToDepth, Sqrt, Sub, Sum, Tan, Tanh, ThresholdedRelu,
    TopK, Transpose, Trilu, Where, Xor]
operators:
  Attention: {attributes: {softcap: [0.0]}}
  BatchNormalization: {constant_inputs: [1, 2, 3, 4]}
  Cast: {attributes: {to: [1, 3, 6, 7, 9, 10, 11]}}
  ConstantOfShape: {size_inputs: [0]}
  CumSum: {constant_inputs: [1]}
  DequantizeLinear: {dtypes: [uint8, int32, int8], attributes: {block_size: [0]}, constant_inputs: [1]}
  Einsum: {dtypes: [float32, float16, float64, int32, int8]}
  Equal: {dtypes: [float32, float16, float64, int32, int64, int8, uint8]}
  Erf: {dtypes: [float32, float16]}
  Expand: {size_inputs: [1]}
  EyeLike: {dtypes: [float32, float16, float64, int32, int64, int8, uint8]}
  GRU: {dtypes: [float32], attributes: {direction: [forward, bidirectional]}, absent_inputs: [4]}
  Gelu: {dtypes: [float32, float16]}
  Gemm: {dtypes: [float32]}
  GridSample: {dtypes: [float32, float16, float64]}
  HardSwish: {dtypes: [float32, float16]}
  IsInf: {dtypes: [float32, float16]}
  IsNaN: {dtypes: [float32, float16]}
  LSTM: {dtypes: [float32], attributes: {direction: [forward, bidirectional]}, absent_inputs: [4]}
  LeakyRelu: {dtypes: [float32, float16]}
  MatMul: {dtypes: [float32, float16, float64, int32]}
  OneHot: {constant_inputs: [1, 2]}
  Pad: {dtypes: [float32, float16, float64, int32, int64, int8, uint8], attributes: {mode: [constant, reflect, edge]},
    constant_inputs: [1]}
  Pow: {dtypes: [float32, float16, float64, int32]}
  QuantizeLinear: {dtypes: [float32], constant_inputs: [1, 2]}
  RNN: {dtypes: [float32], attributes: {direction: [forward, bidirectional]}, absent_inputs: [4]}
  ReduceL1: {constant_inputs: [1]}
  ReduceL2: {dtypes: [float32, float16, float64, int32], constant_inputs: [1]}
  ReduceLogSum: {dtypes: [float32, float16, float64, int32], constant_inputs: [1]}
  ReduceLogSumExp: {dtypes: [float32, float16, float64, int32], constant_inputs: [1]}
  ReduceMax: {dtypes: [float32, float16, float64, int32, int64, int8, uint8], constant_inputs: [1]}
  ReduceMean: {constant_inputs: [1]}
  ReduceMin: {dtypes: [float32, float16, float64, int32, int64, int8, uint8], constant_inputs: [1]}
  ReduceProd: {constant_inputs: [1]}
  ReduceSum: {constant_inputs: [1]}
  ReduceSumSquare: {dtypes: [float32, float16, float64, int32], constant_inputs: [1]}
  Reshape: {constant_inputs: [1]}
  Resize: {dtypes: [float32, float16, float64, int32, int8, uint8], constant_inputs: [2]}
  Round: {dtypes: [float32, float16]}
  STFT: {dtypes: [float32, float64], constant_inputs: [1, 2]}
  Sigmoid: {dtypes: [float32, float16]}
  Slice: {constant_inputs: [3], size_inputs: [1, 2]}
  Split: {constant_inputs: [1]}
  Squeeze: {constant_inputs: [1]}
  Tile: {size_inputs: [1]}
  Unsqueeze: {constant_inputs: [1]}
traps: [boolean-attention-mask, squeeze-of-several-axes, pad-that-crops]
