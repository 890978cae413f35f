# Prepares a vision transformer for an NPU whose compiler takes opset 13, static shapes and no control flow.
#
#   onnxmill run examples/prepare-for-npu.yaml vit.onnx -o vit-npu.onnx
#
# `onnxmill inspect vit.onnx` shows your model's input and its axes. Put your device's limits in the last step.
steps:
  # One image of one size. Every size that follows from these becomes an integer.
  - type: fix_axes
    axes: {pixel_values: {0: 1, 2: 224, 3: 224}}

  # Operators newer than the target, such as LayerNormalization and Gelu, are written out in older ones.
  - type: convert_opset
    opset: 13

  # With the sizes known, the nodes that computed them fold into constants.
  - type: simplify

  # Transposes are slow on an NPU: move them until they cancel. Division is too, so multiply instead.
  - type: rewrite
    packs: [layout]
    rules:
      - name: divide-by-constant
        match: Div(x, c)
        where: is_const(c) and dtype(x) == "float32"
        replace: Mul(x, const(1 / value(c), like=x))

  # Many compilers read the shapes of inner values, and infer none themselves.
  - type: infer_shapes

  # Fail here, with a list of the nodes at fault, and not later on the device.
  - type: require
    static_shapes: true
    domains: [ai.onnx]
    forbid_ops: [If, Loop, Scan, NonZero, Shape]

verify: {level: numeric}
save: {weights: inline}
