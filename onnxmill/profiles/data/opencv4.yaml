# Written by `onnxmill probe`.
runtime: {name: opencv, version: '4'}
measured_on: opencv 4.14.0
opset: {min: 11, max: 23}
preferred_opset: 17
ir_version: 14
domains: [ai.onnx]
allow_ops: [Abs, Acos, Acosh, Add, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, Ceil, Celu, Concat, Constant, Cos, Cosh,
  CumSum, DepthToSpace, Dropout, Einsum, Elu, Equal, Erf, Exp, Flatten, Floor, Gather, GatherElements, Gelu, Greater,
  GreaterOrEqual, GroupNormalization, HardSigmoid, HardSwish, Identity, InstanceNormalization, LRN, LeakyRelu, Less,
    LessOrEqual, Log, LogSoftmax, Max, Mean, Min, Mish, Mod, Mul, Neg, Not, Pow, Reciprocal, Relu, Round,
    ScatterElements, ScatterND, Selu, Shrink, Sigmoid, Sign, Sin, Sinh, Softmax, Softplus, Softsign, SpaceToDepth,
    Sqrt, Sum, Tan, Tanh, ThresholdedRelu, Transpose, Where]
operators:
  AveragePool: {attributes: {auto_pad: [NOTSET, SAME_UPPER, VALID], dilations: [1]}}
  BatchNormalization: {constant_inputs: [1, 2, 3, 4]}
  Cast: {attributes: {to: [1, 10, 11]}}
  Clip: {dtypes: [float32, float16, float64], constant_inputs: [1, 2]}
  ConstantOfShape: {constant_inputs: [0]}
  Conv: {attributes: {auto_pad: [NOTSET, SAME_UPPER, VALID]}, constant_inputs: [1, 2]}
  ConvTranspose: {min_rank: 4, max_rank: 4, attributes: {auto_pad: [NOTSET, VALID], dilations: [1]}, constant_inputs: [
      1, 2]}
  DequantizeLinear: {dtypes: [uint8, int32, int8]}
  Div: {dtypes: [float32, float16, float64]}
  Expand: {constant_inputs: [1]}
  Gemm: {dtypes: [float32, float16, float64], constant_inputs: [2]}
  GlobalAveragePool: {max_rank: 4}
  GlobalMaxPool: {max_rank: 4}
  LSTM: {dtypes: [float32, float16], constant_inputs: [1, 2, 3], absent_inputs: [4]}
  LayerNormalization: {constant_inputs: [1, 2], max_outputs: 1}
  MatMul: {dtypes: [float32, float16, float64]}
  MaxPool: {attributes: {auto_pad: [NOTSET, SAME_UPPER, VALID], dilations: [1]}, max_outputs: 1}
  PRelu: {dtypes: [float32, float16, float64], constant_inputs: [1]}
  Pad: {attributes: {mode: [constant]}, constant_inputs: [1]}
  RandomNormalLike: {dtypes: [float32, float16, float64]}
  Range: {constant_inputs: [0, 1, 2]}
  ReduceL1: {constant_inputs: [1]}
  ReduceL2: {dtypes: [float32, float16, float64], constant_inputs: [1]}
  ReduceLogSum: {dtypes: [float32, float16, float64], constant_inputs: [1]}
  ReduceLogSumExp: {dtypes: [float32, float16, float64], constant_inputs: [1]}
  ReduceMax: {constant_inputs: [1]}
  ReduceMean: {dtypes: [float32, float16, float64], constant_inputs: [1]}
  ReduceMin: {constant_inputs: [1]}
  ReduceProd: {constant_inputs: [1]}
  ReduceSum: {constant_inputs: [1]}
  ReduceSumSquare: {constant_inputs: [1]}
  Reshape: {constant_inputs: [1]}
  Resize: {dtypes: [float32, float16, float64], min_rank: 4, max_rank: 4, attributes: {mode: [linear, nearest],
        coordinate_transformation_mode: [half_pixel, asymmetric, align_corners, pytorch_half_pixel], antialias: [0]},
    constant_inputs: [2]}
  Slice: {constant_inputs: [1, 2, 3]}
  Split: {constant_inputs: [1]}
  Squeeze: {constant_inputs: [1]}
  Sub: {dtypes: [float32, float16, float64, int32, int64, int8]}
  Tile: {min_rank: 2, constant_inputs: [1]}
  TopK: {constant_inputs: [1]}
  Unsqueeze: {min_rank: 2, constant_inputs: [1]}
constant_dtypes: [float32, float16, float64, int32, int64, int8]
static_shapes: true
fold_constants: true
traps: [gelu-halved-last, boolean-attention-mask, unsqueeze-of-several-axes, computed-vector-broadcast,
    slice-back-to-the-start, pad-that-crops, average-that-counts-padding, resize-with-default-mapping]
