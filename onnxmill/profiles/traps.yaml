# Patterns that a runtime gets wrong, though it has each operator. The probe runs each trap's models, and a profile names
# the traps that its runtime fell into. The rules lead around them.

gelu-halved-last:  # as PyTorch exports GELU. OpenCV crashes while it tries to fuse the nodes
  models:
    - >
      g (float[2,4] x) => (float[2,4] y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        a = Div (x, root)  b = Erf (a)  c = Add (b, one)  d = Mul (half, c)  y = Mul (x, d) }
  rules:
    - match: Mul(x, Mul(half, (curve := Add(Erf(_) | Tanh(_), 1))))
      where: is_const(half) and value(half) == 0.5
      replace: Mul(Mul(x, half), curve)

boolean-attention-mask:
  opset: 23
  models:
    - >
      g (float[2,2,3,8] q, bool[2,1,3,3] mask) => (float[2,2,3,8] y) <bool[3,3] self = {1,0,0,0,1,0,0,0,1}> {
        some = Or (mask, self)  y = Attention (q, q, q, some) }
  rules:
    - match: Attention(q, k, v, mask, **attrs)
      where: dtype(mask) == "bool"
      replace: Attention(q, k, v, Where(mask, const(0, like=q), const(log(0), like=q)), **attrs)

unsqueeze-of-several-axes:
  models:
    - g (float[2,3] x) => (float[2,1,1,3] y) <int64[2] axes = {1, 2}> { y = Unsqueeze (x, axes) }
  rules:
    - match: Unsqueeze(x, axes=axes)
      where: len(axes) > 1
      replace: Unsqueeze(Unsqueeze(x, axes=sorted(axes)[:1]), axes=sorted(axes)[1:])

squeeze-of-several-axes:
  models:
    - g (float[2,3,1,1] x) => (float[2,3] y) <int64[2] axes = {-1, -2}> { y = Squeeze (x, axes) }
  rules:
    - match: Squeeze(x, axes=axes)
      where: axes != None and len(axes) > 1
      replace: Squeeze(Squeeze(x, axes=sorted(axes)[-1:]), axes=sorted(axes)[:-1])

computed-vector-broadcast:  # OpenCV 4 holds a vector as a column
  models:
    - g (float[4,4] x, float[4] v) => (float[4,4] y) { y = Sub (x, v) }
  rules:
    - match: (op := Add | Sub | Mul | Div | Pow | Max | Min | Equal | Less | Greater)(a, b)
      let:
        most: max(rank(a), rank(b))
        columns: '[rank(x) == 1 and not is_const(x) and size(x) > 1 for x in [a, b]]'
      where: most > 1 and any(columns)
      replace: op(*[Reshape(x, [1] * (most - 1) + [-1]) if is_column else x for x, is_column in zip([a, b], columns)])

slice-back-to-the-start:
  models:
    - >
      g (float[2,3,4] x) => (float[2,3,4] y) <int64[1] back = {-1}, int64[1] end = {-9223372036854775807}, int64[1] axis = {1}> {
        y = Slice (x, back, end, axis, back) }
  rules:
    - match: (y := Slice(x, starts=[start], ends=[end], axes=[axis], steps=[step]))
      let: {n: 'shape(x)[axis]'}
      where: step < 0 and is_static(n) and end < -n and start >= -n
      replace: Gather(x, const(range(min(start + n if start < 0 else start, n - 1), -1, step)), axis=axis)

pad-that-crops:
  models:
    - g (float[1,2,4,4] x) => (float[1,2,3,5] y) <int64[8] pads = {0, 0, -1, 2, 0, 0, 0, -1}> { y = Pad (x, pads) }
  rules:
    - match: Pad(x, p, fill | None)
      let: {pads: list(value(p)), n: len(pads) // 2}
      where: is_const(p) and min(pads) < 0
      replace: >
        Slice(Pad(x, [max(each, 0) for each in pads], fill), starts=[max(-each, 0) for each in pads[:n]],
              ends=[each if each < 0 else 2147483647 for each in pads[n:]], axes=range(n))

average-that-counts-padding:
  models:
    - >
      g (float[1,2,4,4] x) => (float[1,2,4,4] y) {
        y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (x) }
  rules:
    - match: AveragePool(x, kernel_shape=k, strides=s, pads=p, count_include_pad=1)
      where: max(p) > 0
      replace: AveragePool(Pad(x, pads=[0, 0] + p[:len(k)] + [0, 0] + p[len(k):]), kernel_shape=k, strides=s)

resize-with-default-mapping:  # OpenCV 4 needs it spelled out. The two mappings differ only on an axis of size 1
  models:
    - >
      g (float[1,2,3,3] x) => (float[1,2,6,6] y) <float[4] scales = {1, 1, 2, 2}> {
        y = Resize <mode = "linear"> (x, , scales) }
  rules:
    - match: (y := Resize(*inputs, mode="linear", nearest_mode=_))
      where: all(new > 1 or old == new for old, new in zip(shape(inputs[0]), shape(y)))
      replace: Resize(*inputs, mode="linear", coordinate_transformation_mode="pytorch_half_pixel")
