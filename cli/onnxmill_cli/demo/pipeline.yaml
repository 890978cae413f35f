# Turns the classifier in activity.onnxtxt into an encoder, with one step of each core kind.
steps:
  - type: infer_shapes
  - type: rename_axes
    axes: {accel: {0: batch, 1: time}}
  - type: convert_opset
    opset: 17
  - type: rewrite
    require_match: true
    rules:
      - name: cast-once
        match: Concat(*[Cast(x, to=t) for x in xs], axis=a)
        where: all(dtype(x) == dtype(xs[0]) for x in xs)
        replace: Cast(Concat(*xs, axis=a), to=t)
      - name: divide-by-constant
        match: Div(x, c)
        where: is_const(c) and dtype(x) == "float32"
        replace: Mul(x, const(1 / value(c), like=x))
  - type: extract
    outputs: [embedding]
verify: {level: numeric}
