# Never run here. The table's limits on zero points, which must be 0, and on shapes inside If and Loop are not held.
read_from: the operator table of onnx-tensorrt for TensorRT 10.15
opset: {min: 9, max: 24}
domains: [ai.onnx]
allow_ops: [
  And, BlackmanWindow, Cast, CastLike, Constant, ConstantOfShape, Gelu, HammingWindow, HannWindow, If, Loop, Not, Or,
  QuantizeLinear, RandomNormal, RandomNormalLike, RandomUniform, RandomUniformLike, Scan, TensorScatter, Xor]
operators:
  Abs: {dtypes: &numbers [float32, float16, bfloat16, int32, int64]}
  Acos: {dtypes: &floats [float32, float16, bfloat16]}
  Acosh: {dtypes: *floats}
  Add: {dtypes: *numbers}
  ArgMax: {dtypes: *numbers}
  ArgMin: {dtypes: *numbers}
  Asin: {dtypes: *floats}
  Asinh: {dtypes: *floats}
  Atan: {dtypes: *floats}
  Atanh: {dtypes: *floats}
  Attention: {dtypes: *floats, min_rank: 4, absent_inputs: [4, 5, 6], max_outputs: 1, attributes: {softcap: [0]}}
  AveragePool: {dtypes: *floats, min_rank: 4, max_rank: 5, attributes: {dilations: [1]}}
  BatchNormalization: {dtypes: *floats}
  Ceil: {dtypes: *floats}
  Celu: {dtypes: *floats}
  Clip: {dtypes: *floats}
  Concat: {dtypes: &any [float32, float16, bfloat16, int32, int64, bool]}
  Conv: {dtypes: *floats}
  ConvTranspose: {dtypes: *floats}
  Cos: {dtypes: *floats}
  Cosh: {dtypes: *floats}
  CumSum: {dtypes: *floats, constant_inputs: [1]}
  DeformConv: {dtypes: [float32, float16]}
  DepthToSpace: {dtypes: *numbers}
  DequantizeLinear: {dtypes: [int8, int4, float8e4m3fn, float4e2m1]}
  Div: {dtypes: *numbers}
  Dropout: {dtypes: *floats, constant_inputs: [2]}
  Einsum: {dtypes: *floats}
  Elu: {dtypes: *floats}
  Equal: {dtypes: *numbers}
  Erf: {dtypes: *floats}
  Exp: {dtypes: *floats}
  Expand: {dtypes: *any}
  EyeLike: {dtypes: *any}
  Flatten: {dtypes: *any}
  Floor: {dtypes: *floats}
  GRU: {dtypes: *floats}
  Gather: {dtypes: *any}
  GatherElements: {dtypes: *any}
  GatherND: {dtypes: *any}
  Gemm: {dtypes: *floats}
  GlobalAveragePool: {dtypes: *floats}
  GlobalLpPool: {dtypes: *floats}
  GlobalMaxPool: {dtypes: *floats}
  Greater: {dtypes: *numbers}
  GreaterOrEqual: {dtypes: *numbers}
  GridSample: {dtypes: [float32, float16], min_rank: 4, max_rank: 4}
  GroupNormalization: {dtypes: *floats}
  HardSigmoid: {dtypes: *floats}
  HardSwish: {dtypes: *floats}
  Hardmax: {dtypes: *floats}
  Identity: {dtypes: *any}
  InstanceNormalization: {dtypes: *floats}
  IsInf: {dtypes: *floats}
  IsNaN: {dtypes: *numbers}
  LRN: {dtypes: *floats}
  LSTM: {dtypes: *floats, attributes: {input_forget: [0], layout: [0]}}
  LayerNormalization: {dtypes: *floats, max_outputs: 1}
  LeakyRelu: {dtypes: *floats}
  Less: {dtypes: *numbers}
  LessOrEqual: {dtypes: *numbers}
  Log: {dtypes: *floats}
  LogSoftmax: {dtypes: *floats}
  LpNormalization: {dtypes: *floats}
  LpPool: {dtypes: *floats, attributes: {dilations: [1]}}
  MatMul: {dtypes: *floats}
  Max: {dtypes: *numbers}
  MaxPool: {dtypes: *floats, min_rank: 4, max_rank: 5, attributes: {dilations: [1]}, max_outputs: 1}
  Mean: {dtypes: *numbers}
  MeanVarianceNormalization: {dtypes: *floats}
  Min: {dtypes: *numbers}
  Mish: {dtypes: [float32, float16]}
  Mod: {dtypes: *numbers}
  Mul: {dtypes: *numbers}
  Neg: {dtypes: *numbers}
  NonMaxSuppression: {dtypes: [float32, float16]}
  NonZero: {dtypes: [float32, float16]}
  OneHot: {constant_inputs: [1]}
  PRelu: {dtypes: *floats}
  Pad: {dtypes: *numbers}
  Pow: {dtypes: *numbers}
  RMSNormalization: {dtypes: *floats}
  RNN: {dtypes: *floats}
  Range: {dtypes: *numbers}
  Reciprocal: {dtypes: *floats}
  ReduceL1: {dtypes: *numbers, constant_inputs: [1]}
  ReduceL2: {dtypes: *numbers, constant_inputs: [1]}
  ReduceLogSum: {dtypes: *numbers, constant_inputs: [1]}
  ReduceLogSumExp: {dtypes: *numbers, constant_inputs: [1]}
  ReduceMax: {dtypes: *numbers, constant_inputs: [1]}
  ReduceMean: {dtypes: *numbers, constant_inputs: [1]}
  ReduceMin: {dtypes: *numbers, constant_inputs: [1]}
  ReduceProd: {dtypes: *numbers, constant_inputs: [1]}
  ReduceSum: {dtypes: *numbers, constant_inputs: [1]}
  ReduceSumSquare: {dtypes: *numbers, constant_inputs: [1]}
  Relu: {dtypes: *numbers}
  Reshape: {dtypes: *any}
  Resize: {dtypes: *floats, attributes: {mode: [nearest, linear], antialias: [0], keep_aspect_ratio_policy: [stretch],
    coordinate_transformation_mode: [half_pixel, pytorch_half_pixel, tf_half_pixel_for_nn, asymmetric, align_corners]}}
  ReverseSequence: {dtypes: *any}
  RoiAlign: {dtypes: [float32, float16]}
  RotaryEmbedding: {dtypes: *floats}
  Round: {dtypes: *floats}
  STFT: {dtypes: [float32], constant_inputs: [1, 2]}
  ScatterElements: {dtypes: *numbers}
  ScatterND: {dtypes: *numbers, attributes: {reduction: [none]}}
  Selu: {dtypes: *floats}
  Shape: {dtypes: *any}
  Shrink: {dtypes: *numbers}
  Sigmoid: {dtypes: *floats}
  Sign: {dtypes: *numbers}
  Sin: {dtypes: *floats}
  Sinh: {dtypes: *floats}
  Size: {dtypes: *any}
  Slice: {dtypes: *any}
  Softmax: {dtypes: *floats}
  Softplus: {dtypes: *floats}
  Softsign: {dtypes: *floats}
  SpaceToDepth: {dtypes: *numbers}
  Split: {dtypes: *any}
  Sqrt: {dtypes: *floats}
  Squeeze: {dtypes: *any, constant_inputs: [1]}
  Sub: {dtypes: *numbers}
  Sum: {dtypes: *numbers}
  Tan: {dtypes: *floats}
  Tanh: {dtypes: *floats}
  ThresholdedRelu: {dtypes: *floats}
  Tile: {dtypes: *any}
  TopK: {dtypes: *numbers, attributes: {sorted: [1]}}
  Transpose: {dtypes: *any}
  Trilu: {dtypes: *any}
  Unsqueeze: {dtypes: *any, constant_inputs: [1]}
  Where: {dtypes: *any}
