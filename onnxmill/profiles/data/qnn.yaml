# Never run here. Types differ between QNN's backends, and are not held. Nor is it held that Gather takes no negative
# index, or that ConvInteger and MatMulInteger work only after a DynamicQuantizeLinear.
read_from: the operator table of onnxruntime's QNN execution provider
domains: [ai.onnx, com.microsoft]
static_shapes: true
fold_constants: true
allow_ops: [
  Abs, Add, And, ArgMax, ArgMin, Asin, Atan, AveragePool, BatchNormalization, Cast, Ceil, Clip, Concat, Constant,
  Conv, ConvInteger, ConvTranspose, Cos, CumSum, DepthToSpace, DequantizeLinear, Div, DynamicQuantizeLinear, Einsum,
  Elu, Equal, Exp, Expand, Flatten, Floor, Gather, GatherElements, GatherND, Gelu, Gemm, GlobalAveragePool,
  GlobalMaxPool, Greater, GreaterOrEqual, GridSample, GroupNormalization, HardSigmoid, HardSwish, Identity,
  InstanceNormalization, IsNaN, LRN, LSTM, LayerNormalization, LeakyRelu, Less, LessOrEqual, Log, LogSoftmax, MatMul,
  MatMulInteger, Max, MaxPool, Mean, Min, Mod, Mul, Neg, NonZero, Not, Or, PRelu, Pad, Pow, QuantizeLinear,
  RMSNormalization, RandomNormalLike, RandomUniformLike, Reciprocal, ReduceL2, ReduceMax, ReduceMean, ReduceMin,
  ReduceProd, ReduceSum, Relu, Reshape, Resize, RoiAlign, RotaryEmbedding, Round, STFT, ScatterElements, ScatterND,
  Sigmoid, Sign, Sin, Slice, Softmax, Softplus, SpaceToDepth, Split, Sqrt, Squeeze, Sub, Sum, Tan, Tanh,
  ThresholdedRelu, Tile, TopK, Transpose, Unsqueeze, Upsample, Where, com.microsoft.DequantizeLinear,
  com.microsoft.FusedMatMul, com.microsoft.Gelu, com.microsoft.MatMulNBits, com.microsoft.QuantizeLinear,
  com.microsoft.QuickGelu, com.microsoft.RotaryEmbedding]
operators:
  LpNormalization: {attributes: {p: [2]}}
