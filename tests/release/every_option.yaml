# Every step, and every option away from its default. It is saved, and never run.
steps:
  - {type: infer_shapes, policy: strict}
  - {type: rename_axes, axes: {"x*": {0: batch}}, names: {n: rows}, merge: true, missing: ignore}
  - {type: fix_axes, sizes: {rows: 2}, axes: {x: {-1: 16}}, missing: ignore}
  - {type: free_axes, axes: {x: {0: batch}}, missing: ignore}
  - {type: rename_tensors, names: {"123": größe}, missing: ignore}
  - {type: extract, inputs: [t], outputs: [r], shapes: {t: [batch, 32, null]}, types: {t: float32}, missing: ignore}
  - {type: convert_opset, opset: 13, ir_version: 8}
  - {type: convert_opset, opset: {min: 13, max: 17}}
  - type: rewrite
    require_match: true
    packs: [cleanup, layout, fuse]
    rules:
      - name: relu
        match: Relu(x)
        let: {kind: dtype(x)}
        where: kind == "float32"
        replace: Max(x, 0)
        opsets: {min: 13, max: 21}
        shared: skip
        approximate: true
  - {type: simplify}
  - {type: require, static_shapes: true, domains: [ai.onnx], allow_ops: [MatMul, Max], forbid_ops: [Erf]}
verify:
  level: numeric
  rtol: 0.01
  atol: 0.001
  axis_sizes: {batch: [1, 3]}
  inputs: {x: {low: -1, high: 1}, mask: {value: [[1, 0]]}}
  samples: ["@ROOT@/zoo/samples.npz"]
save: {weights: external, weights_name: "{stem}.data"}
