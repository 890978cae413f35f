# No domain but ONNX's own, and no operator that a runtime has added to those.
domains: [ai.onnx, ai.onnx.ml]
