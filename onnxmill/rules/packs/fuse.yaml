# Joins several nodes into one. A match whose inner values are used elsewhere is skipped, since it would save nothing.

# Into Conv. New weights are new tensors, so large ones that are shared are left alone rather than copied.

# The star asks for all outputs: before opset 14, a second one meant training.
- name: batch-norm-into-conv
  match: "*BatchNormalization(Conv(x, w, b | None, **attrs), gamma, beta, mean, variance, epsilon=e, momentum=_)"
  let:
    scale: value(gamma) / sqrt(value(variance) + e)
    weights: const(value(w) * reshape(scale, [-1] + [1] * (rank(w) - 1)), like=w)
    bias: const(((value(b) if b else 0) - value(mean)) * scale + value(beta), like=w)
  where: &foldable_batch_norm >
    all(is_const(c) for c in [w, gamma, beta, mean, variance]) and (not b or is_const(b)) and rank(gamma) == 1
    and (uses(w) == 1 or size(w) <= 65536)
  shared: skip
  replace: "[Conv(x, weights, bias, **attrs)]"

- name: batch-norm-into-conv-transpose
  match: >
    *BatchNormalization(ConvTranspose(x, w, b | None, group=1, **attrs), gamma, beta, mean, variance, epsilon=e, momentum=_)
  let:
    scale: value(gamma) / sqrt(value(variance) + e)
    weights: const(value(w) * reshape(scale, [-1] + [1] * (rank(w) - 2)), like=w)
    bias: const(((value(b) if b else 0) - value(mean)) * scale + value(beta), like=w)
  where: *foldable_batch_norm
  shared: skip
  replace: "[ConvTranspose(x, weights, bias, **attrs)]"

- name: mul-into-conv
  match: Mul(Conv(x, w, b | None, **attrs), c)
  let:
    per_channel: &per_channel >
      rank(c) <= rank(w) and (size(c) == 1 or shape(c)[1 - rank(w):] == [shape(w)[0]] + [1] * (rank(w) - 2)
      and size(c) == shape(w)[0])
    weights: const(value(w) * reshape(value(c), [-1] + [1] * (rank(w) - 1)), like=w)
  where: is_const(c) and per_channel and is_const(w) and (not b or is_const(b)) and (uses(w) == 1 or size(w) <= 65536)
  shared: skip
  replace: Conv(x, weights, const(value(b) * reshape(value(c), [-1]), like=w) if b else None, **attrs)

- name: add-into-conv
  match: Add(Conv(x, w, b | None, **attrs), c)
  let:
    per_channel: *per_channel
    bias: value(b) if b else full([shape(w)[0]], 0)
  where: is_const(c) and per_channel and (not b or is_const(b))
  shared: skip
  replace: Conv(x, w, const(bias + reshape(value(c), [-1]), like=c), **attrs)

- name: pad-into-conv
  match: >
    Conv(Pad(x, pads=pads, constant_value=0 | [0]), w, b | None, pads=own, auto_pad="NOTSET" | "VALID", **attrs)
  let:
    half: len(pads) // 2
    spatial: pads[2:half] + pads[half + 2:]
  where: pads[:2] + pads[half:half + 2] == [0, 0, 0, 0] and min(spatial) >= 0
  shared: skip
  replace: Conv(x, w, b, pads=[pad + (own[i] if own else 0) for i, pad in enumerate(spatial)], **attrs)

# Into Gemm, whose third input may be broadcast to the product, but not the other way.

- name: matmul-add-into-gemm
  match: (y := Add((product := MatMul(a, b)), c))
  where: rank(a) == 2 and rank(b) == 2 and is_float(a) and shape(y) == shape(product)
  opsets: {min: 7}
  shared: skip
  replace: Gemm(a, b, c)

# The new bias takes in Gemm's beta. A bias that has a row for each of the product's rows keeps them.
- name: batch-norm-into-gemm
  match: >
    *BatchNormalization(Gemm(x, w, b | None, transB=flipped, beta=k, **attrs), gamma, beta, mean, variance,
                        epsilon=e, momentum=_)
  let:
    scale: value(gamma) / sqrt(value(variance) + e)
    weights: &scaled_columns const(value(w) * reshape(scale, [-1, 1] if flipped else [-1]), like=w)
    bias: const(((k * value(b) if b else 0) - value(mean)) * scale + value(beta), like=w)
  where: *foldable_batch_norm
  opsets: {min: 7}
  shared: skip
  replace: "[Gemm(x, weights, bias, transB=flipped, **attrs)]"

- name: batch-norm-into-matmul
  match: "*BatchNormalization(MatMul(x, w), gamma, beta, mean, variance, epsilon=e, momentum=_)"
  let:
    scale: value(gamma) / sqrt(value(variance) + e)
  where: >
    rank(x) == 2 and rank(w) == 2 and all(is_const(c) for c in [w, gamma, beta, mean, variance]) and rank(gamma) == 1
    and (uses(w) == 1 or size(w) <= 65536)
  opsets: {min: 7}
  shared: skip
  replace: "[Gemm(x, const(value(w) * scale, like=w), const(value(beta) - value(mean) * scale, like=w))]"

- name: mul-into-gemm
  match: >
    Mul(Gemm(x, w, b | None, transB=flipped, **attrs), c) | Div(Gemm(x, w, b | None, transB=flipped, **attrs), d)
  let:
    operand: c if c else d
    per_column: &per_column >
      is_float(w) and is_const(operand) and rank(operand) <= 2
      and (size(operand) == 1 or shape(operand)[-1] == size(operand) == shape(w)[0 if flipped else 1])
    scale: reshape(value(c), [-1]) if c else 1 / reshape(value(d), [-1])
    weights: *scaled_columns
  where: >
    per_column and is_const(w) and (not b or is_const(b)) and (uses(w) == 1 or size(w) <= 65536)
    and abs(scale) <= 3e38
  opsets: {min: 7}
  shared: skip
  replace: Gemm(x, weights, const(value(b) * scale, like=w) if b else None, transB=flipped, **attrs)

- name: add-into-gemm
  match: >
    Add(Gemm(x, w, b | None, transB=flipped, beta=k, **attrs), c)
    | Sub(Gemm(x, w, b | None, transB=flipped, beta=k, **attrs), d)
  let:
    operand: c if c else d
    per_column: *per_column
    term: reshape(value(c), [-1]) if c else -1 * reshape(value(d), [-1])
  where: per_column and (not b or is_const(b))
  opsets: {min: 7}
  shared: skip
  replace: Gemm(x, w, const(term + (k * value(b) if b else 0), like=w), transB=flipped, **attrs)

# Into the first layer. Only there is the mean known to be no larger than the data's spread allows.

- name: scale-into-first-conv
  match: Conv(Mul(x, c) | Div(x, d), w, b | None, **attrs)
  let:
    operand: c if c else d
    per_input_channel: &per_input_channel >
      rank(x) == rank(w) >= rank(operand) and shape(x)[1] == shape(w)[1] and (size(operand) == 1
      or shape(operand)[1 - rank(w):] == [shape(w)[1]] + [1] * (rank(w) - 2) and size(operand) == shape(w)[1])
    factors: reshape(value(c) if c else 1 / value(d), [-1] + [1] * (rank(w) - 2))
  where: >
    is_const(operand) and from_input(x) and is_const(w) and per_input_channel and min(abs(value(operand))) > 0
    and (uses(w) == 1 or size(w) <= 65536)
  shared: skip
  replace: Conv(x, const(value(w) * factors, like=w), b, **attrs)

# Padding adds zeros after the shift, which would then be shifted too.
- name: shift-into-first-conv
  match: Conv(Add(x, c) | Sub(x, d), w, b | None, pads=pads, auto_pad="NOTSET" | "VALID", **attrs)
  let:
    operand: c if c else d
    per_input_channel: *per_input_channel
    shifts: reshape(value(c) if c else -value(d), [-1] + [1] * (rank(w) - 2))
    terms: reshape(value(w) * shifts, [shape(w)[0], -1])
  where: >
    is_const(operand) and from_input(x) and is_const(w) and (not b or is_const(b)) and per_input_channel
    and (not pads or max(pads) == 0) and max(abs(value(operand))) <= 256
  shared: skip
  replace: >
    Conv(x, w, const((value(b) if b else 0) + matmul(terms, full([size(w) // shape(w)[0]], 1)), like=w), **attrs)

- name: channel-order-into-first-conv
  match: Conv(Gather(x, order, axis=1), w, b | None, **attrs)
  let:
    swap: "[1, 0] + range(2, rank(w))"
    by_channel: transpose(value(w), swap)
    places: "[index(list(value(order)), channel) for channel in range(shape(w)[1])]"
  where: >
    is_const(order) and from_input(x) and is_const(w) and rank(order) == 1 and shape(x)[1] == shape(w)[1] <= 64
    and sorted(value(order)) == range(shape(w)[1]) and (uses(w) == 1 or size(w) <= 65536)
  shared: skip
  replace: Conv(x, const(transpose(concat([by_channel[at:at + 1] for at in places]), swap), like=w), b, **attrs)

- name: scale-into-first-product
  match: >
    Gemm(Mul(x, c) | Div(x, d), w, b | None, transA=0, transB=flipped, **attrs)
    | (product := MatMul(Mul(x, c) | Div(x, d), w))
  let:
    operand: c if c else d
    per_feature: &per_feature >
      rank(w) == 2 and rank(operand) <= rank(x) and shape(x)[-1] == shape(w)[1 if flipped else 0]
      and (size(operand) == 1 or shape(operand)[-1] == size(operand))
    weights: const(value(w) * reshape(value(c) if c else 1 / value(d), [1, -1] if flipped else [-1, 1]), like=w)
  where: >
    is_const(operand) and from_input(x) and is_const(w) and is_float(w) and per_feature and min(abs(value(operand))) > 0
    and (uses(w) == 1 or size(w) <= 65536)
  opsets: {min: 7}
  shared: skip
  replace: MatMul(x, weights) if product else Gemm(x, weights, b, transB=flipped, **attrs)

- name: shift-into-first-gemm
  match: Gemm(Add(x, c) | Sub(x, d), w, b | None, transB=flipped)
  let:
    operand: c if c else d
    per_feature: *per_feature
    shifts: reshape(value(c) if c else -value(d), [-1]) + full([shape(x)[-1]], 0)
    product: matmul(value(w), shifts) if flipped else matmul(shifts, value(w))
  where: >
    is_const(operand) and from_input(x) and is_const(w) and is_float(w) and (not b or is_const(b)) and per_feature
    and max(abs(value(operand))) <= 256
  opsets: {min: 7}
  shared: skip
  replace: Gemm(x, w, const((value(b) if b else 0) + product, like=w), transB=flipped)

# Normalizations. These operators compute in float32, so float64 is left as it is spelled.
# The core is fused first, with a scale of ones. The scale and the bias then join it.

- name: layer-norm
  match: >
    Div(Sub(x, (mean := ReduceMean(x, axes=axes))),
        Sqrt(Add(ReduceMean(Pow(Sub(x, mean), 2) | Mul(Sub(x, mean), Sub(x, mean)), axes=axes), e)))
    | Mul(Sub(x, (mean := ReduceMean(x, axes=axes))),
          Reciprocal(Sqrt(Add(ReduceMean(Pow(Sub(x, mean), 2) | Mul(Sub(x, mean), Sub(x, mean)), axes=axes), e))))
  let: &normalized
    sizes: shape(x)[-len(axes):]
  where: &normalizes_last_axes >
    dtype(x) in ["float32", "float16"] and sorted(axes) == range(rank(x) - len(axes), rank(x)) and len(axes) > 0
    and is_static(sizes) and 0 not in sizes and is_const(e) and size(e) == 1 and rank(e) <= rank(x)
  opsets: {min: 17}
  shared: skip
  replace: LayerNormalization(x, const(full(sizes, 1), like=x), axis=-len(axes), epsilon=float(value(e)))

# As Keras spells it: x * k + (beta - mean * k), where k = gamma / deviation.
- name: layer-norm-with-folded-scale
  match: >
    Add(Mul(x, (k := Mul(gamma, Reciprocal(Sqrt(Add(e, ReduceMean(
          Pow(Sub(x, (mean := ReduceMean(x, axes=axes))), 2)
          | Mul(Sub(x, (mean := ReduceMean(x, axes=axes))), Sub(x, mean)), axes=axes))))))),
        Sub(beta, Mul(mean, k)))
  let: *normalized
  where: *normalizes_last_axes
  opsets: {min: 17}
  shared: skip
  replace: >
    Add(Mul(LayerNormalization(x, const(full(sizes, 1), like=x), axis=-len(axes), epsilon=float(value(e))), gamma), beta)

- name: rms-norm
  match: >
    Div(x, Sqrt(Add(ReduceMean(Pow(x, 2) | Mul(x, x), axes=axes), e)))
    | Mul(x, Reciprocal(Sqrt(Add(ReduceMean(Pow(x, 2) | Mul(x, x), axes=axes), e)))
             | Div(1, Sqrt(Add(ReduceMean(Pow(x, 2) | Mul(x, x), axes=axes), e)))
             | Pow(Add(ReduceMean(Pow(x, 2) | Mul(x, x), axes=axes), e), -0.5))
  let: *normalized
  where: *normalizes_last_axes
  opsets: {min: 23}
  shared: skip
  replace: RMSNormalization(x, const(full(sizes, 1), like=x), axis=-len(axes), epsilon=float(value(e)))

- name: scale-into-norm
  match: Mul((norm := LayerNormalization | RMSNormalization)(x, scale, **attrs), c)
  let: &fitted
    fits: rank(scale) <= rank(c) <= rank(x) and shape(c) == [1] * (rank(c) - rank(scale)) + shape(scale)
    fitted: c if rank(c) == rank(scale) else const(reshape(value(c), shape(scale)), like=c)
  where: fits and value(scale) == 1
  shared: skip
  replace: norm(x, fitted, **attrs)

- name: bias-into-layer-norm
  match: Add(LayerNormalization(x, scale, **attrs), c)
  let: *fitted
  where: fits
  shared: skip
  replace: LayerNormalization(x, scale, fitted, **attrs)

# Activations. Exporters multiply the three factors of Gelu in any order.

- name: gelu
  match: >
    (y := Mul(Mul(x, Add(Erf(Div(x, divisor) | Mul(x, factor)), 1)), 0.5)
        | Div(Mul(x, Add(Erf(Div(x, divisor) | Mul(x, factor)), 1)), 2)
        | Mul(Mul(x, 0.5), Add(Erf(Div(x, divisor) | Mul(x, factor)), 1))
        | Mul(x, Mul(0.5, Add(Erf(Div(x, divisor) | Mul(x, factor)), 1))))
  where: >
    dtype(x) in ["float32", "float16"] and shape(y) == shape(x)
    and (close(value(divisor), sqrt(2)) if divisor else close(value(factor), sqrt(0.5)))
  opsets: {min: 20}
  shared: skip
  replace: Gelu(x)

- name: gelu-by-tanh
  match: >
    (y := Mul(Mul(x, Add(Tanh(Mul(Add(x, Mul(Pow(x, 3) | Mul(Mul(x, x), x), cubic)), slope)), 1)), 0.5)
        | Mul(Mul(x, 0.5), Add(Tanh(Mul(Add(x, Mul(Pow(x, 3) | Mul(Mul(x, x), x), cubic)), slope)), 1))
        | Mul(x, Mul(0.5, Add(Tanh(Mul(Add(x, Mul(Pow(x, 3) | Mul(Mul(x, x), x), cubic)), slope)), 1))))
  where: >
    dtype(x) in ["float32", "float16"] and shape(y) == shape(x)
    and close(value(cubic), 0.044715) and close(value(slope), 0.7978845608)
  opsets: {min: 20}
  shared: skip
  replace: Gelu(x, approximate="tanh")

- name: hard-sigmoid
  match: Div(Clip(Add(x, 3), min=0, max=6), 6) | Mul(Clip(Add(x, 3), min=0, max=6), 1 / 6)
  where: dtype(x) in ["float32", "float16"]
  shared: skip
  replace: HardSigmoid(x, alpha=1 / 6, beta=0.5)

# This halves the nodes at any opset. From opset 14, the next rule finishes the job.
- name: hard-sigmoid-gate
  match: Div(Mul(x, Clip(Add(x, 3), min=0, max=6)), 6) | Mul(Mul(x, Clip(Add(x, 3), min=0, max=6)), 1 / 6)
  where: dtype(x) in ["float32", "float16"]
  shared: skip
  replace: Mul(x, HardSigmoid(x, alpha=1 / 6, beta=0.5))

- name: hard-swish
  match: Mul(x, HardSigmoid(x, alpha=alpha, beta=0.5))
  where: dtype(x) in ["float32", "float16"] and close(alpha, 1 / 6)
  opsets: {min: 14}
  shared: skip
  replace: HardSwish(x)
