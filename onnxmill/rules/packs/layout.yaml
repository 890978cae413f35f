# Moves Transposes towards the outputs, until they meet and cancel. Axis i of Transpose(x, perm=p) is axis p[i] of x.

- name: cancel-transposes
  match: Transpose(Transpose(x, perm=p), perm=q)
  let:
    both: "[p[axis] for axis in q]"
  replace: x if both == sorted(both) else Transpose(x, perm=both)

# A Transpose with several readers moves only if all are element-wise, as in x * Sigmoid(x), where the copies meet again.
- name: transpose-past-unary
  match: >
    (op := Abs | Acos | Acosh | Asin | Asinh | Atan | Atanh | BitwiseNot | Cast | Ceil | Celu | Clip | Cos | Cosh | Elu
         | Erf | Exp | Floor | Gelu | HardSigmoid | HardSwish | Identity | IsInf | IsNaN | LeakyRelu | Log | Mish | Neg
         | Not | Reciprocal | Relu | Round | Selu | Shrink | Sigmoid | Sign | Sin | Sinh | Softplus | Softsign | Sqrt
         | Swish | Tan | Tanh | ThresholdedRelu)((t := Transpose(x, perm=p)), *bounds, **attrs)
  let:
    gates: &gates '["Add", "Clip", "Div", "HardSigmoid", "Mul", "Pow", "Relu", "Sigmoid", "Softplus", "Sub", "Tanh"]'
  where: uses(t) == 1 or all(reader in gates for reader in readers(t))
  replace: Transpose(op(x, *bounds, **attrs), perm=p)

# Each operand is transposed alike, or is a constant, which is transposed back, or has one element.
- name: transpose-past-elementwise
  match: >
    (op := Add | And | BitShift | BitwiseAnd | BitwiseOr | BitwiseXor | Div | Equal | Greater | GreaterOrEqual | Less
         | LessOrEqual | Max | Mean | Min | Mod | Mul | Or | Pow | PRelu | Sub | Sum | Where | Xor)(
      *[(t := Transpose(x, perm=p)) | c for t, x, c in zip(ts, xs, cs)], **attrs)
  let:
    gates: *gates
    back: "[index(p, axis) for axis in range(len(p))]"
    operands: >
      [x if x else c if size(c) == 1
       else const(transpose(reshape(value(c), [1] * (len(p) - rank(c)) + shape(c)), back), like=c)
       for x, c in zip(xs, cs)]
  where: >
    p and all(rank(c) <= len(p) and (is_const(c) or size(c) == 1) for c in cs if c)
    and any(all(reader in gates for reader in readers(t)) or uses(t) == 1 for t in ts if t)
  opsets: {min: 7}
  replace: Transpose(op(*operands, **attrs), perm=p)

# Between a Transpose and its inverse, it is the other operand that is transposed: one node for two.
- name: transposes-around-elementwise
  match: >
    Transpose((op := Add | Div | Max | Min | Mul | Sub | Sum)(Transpose(x, perm=p), right)
              | (op := Div | Sub)(left, Transpose(x, perm=p)), perm=q)
  where: "[p[axis] for axis in q] == sorted(p) and rank(right if right else left) == len(p)"
  opsets: {min: 7}
  shared: skip
  replace: op(x, Transpose(right, perm=q)) if right else op(Transpose(left, perm=q), x)

- name: transpose-past-concat
  match: Concat(*[(t := Transpose(x, perm=p)) | c for t, x, c in zip(ts, xs, cs)], axis=a)
  let:
    back: "[index(p, axis) for axis in range(len(p))]"
  where: p and all(is_const(c) for c in cs if c) and any(uses(t) == 1 for t in ts if t)
  replace: >
    Transpose(Concat(*[x if x else const(transpose(value(c), back), like=c) for x, c in zip(xs, cs)], axis=p[a]), perm=p)

- name: transpose-past-split
  match: "*Split(Transpose(x, perm=p), axis=a, split=sizes, num_outputs=count)"
  let:
    parts: "*Split(x, axis=p[a], split=sizes, num_outputs=None if sizes else count)"
  shared: skip
  replace: "[Transpose(part, perm=p) for part in parts]"

- name: transpose-past-reduction
  match: >
    (op := ReduceL1 | ReduceL2 | ReduceLogSum | ReduceLogSumExp | ReduceMax | ReduceMean | ReduceMin | ReduceProd
         | ReduceSum | ReduceSumSquare)(Transpose(x, perm=p), axes=axes, keepdims=keep, noop_with_empty_axes=noop)
  let:
    reduced: "[p[axis] for axis in axes] if axes else p"
    result: op(x, axes=sorted(reduced), keepdims=keep)
    kept: "[axis for axis in p if axis not in reduced]"
    after: &after_reduction p if keep else [index(sorted(kept), axis) for axis in kept]
  where: axes or not noop
  shared: skip
  replace: result if after == sorted(after) else Transpose(result, perm=after)

- name: transpose-past-arg-reduction
  match: (op := ArgMax | ArgMin)(Transpose(x, perm=p), axis=a, keepdims=keep, **attrs)
  let:
    result: op(x, axis=p[a], keepdims=keep, **attrs)
    kept: "[axis for axis in p if axis != p[a]]"
    after: *after_reduction
  shared: skip
  replace: result if after == sorted(after) else Transpose(result, perm=after)

# Before opset 13 these work on all axes from `axis` on.
- name: transpose-past-softmax
  match: (op := Softmax | LogSoftmax | Hardmax)(Transpose(x, perm=p), axis=a)
  opsets: {min: 13}
  shared: skip
  replace: Transpose(op(x, axis=p[a]), perm=p)
