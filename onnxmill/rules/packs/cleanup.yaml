# Removes what does nothing, and shortens chains. No rule here adds a node.

# No-ops

- name: drop-identity
  match: Identity(x)
  replace: x

- name: drop-dropout
  match: Dropout(x, ratio=_, seed=_, training_mode=None | False)
  opsets: {min: 7}
  replace: x

- name: drop-cast
  match: Cast(x, to=t, **_) | CastLike(x, other, **_)
  where: dtype(x) == (dtype(other) if other else t)
  replace: x

- name: drop-transpose
  match: Transpose(x, perm=p)
  where: p == sorted(p)
  replace: x

- name: drop-same-shape
  match: (y := (Reshape | Flatten | Squeeze | Expand | Tile | Split)(x, ...))
  where: shape(y) == shape(x)
  replace: x

- name: drop-whole-slice
  match: (y := Slice(x, starts=_, ends=_, axes=_, steps=steps))
  where: all(step > 0 for step in steps) and shape(y) == shape(x)
  replace: x

- name: drop-zero-pad
  match: Pad(x, pads=pads, mode=_, value=_, constant_value=_, axes=_)
  where: all(pad == 0 for pad in pads)
  replace: x

- name: drop-single-input
  match: (Concat | Sum | Mean | Max | Min)(x, **_)
  replace: x

# Adding zeros is not a no-op if it broadcasts x. The limit on size keeps large weights on disk.
- name: drop-zero-term
  match: (y := (Add | Sub | Or)(x, c))
  where: is_const(c) and size(c) <= 65536 and value(c) == 0 and (rank(c) == 0 or shape(y) == shape(x))
  replace: x

- name: drop-unit-factor
  match: (y := (Mul | Div | Pow | And)(x, c))
  where: is_const(c) and size(c) <= 65536 and value(c) == 1 and (rank(c) == 0 or shape(y) == shape(x))
  replace: x

- name: drop-settled-where
  match: (y := Where(c, a, b))
  let:
    chosen: a if value(c) else b
  where: is_const(c) and size(c) <= 65536 and (value(c) == 1 or value(c) == 0) and shape(y) == shape(chosen)
  replace: chosen

- name: drop-double-negation
  match: Neg(Neg(x)) | Not(Not(x))
  replace: x

- name: drop-second-relu
  match: Relu((y := Relu(_)))
  replace: y

- name: where-not
  match: Where(Not(c), a, b)
  shared: skip
  replace: Where(c, b, a)

# Chains

- name: merge-transposes
  match: Transpose(Transpose(x, perm=p), perm=q)
  replace: Transpose(x, perm=[p[axis] for axis in q])

- name: undo-reshapes
  match: (y := (Reshape | Flatten | Squeeze | Unsqueeze)((Reshape | Flatten | Squeeze | Unsqueeze)(x, ...), ...))
  where: shape(y) == shape(x)
  replace: x

# Unless allowzero is set, a 0 copies a size from the input, and the input changes here.
- name: merge-reshapes
  match: Reshape((between := (Reshape | Flatten | Squeeze | Unsqueeze)(x, ...)), s, allowzero=z)
  where: z == 1 or all(entry != 0 or shape(x)[i] == shape(between)[i] for i, entry in enumerate(value(s)))
  replace: Reshape(x, s, allowzero=z if z else None)

- name: merge-unsqueezes
  match: (y := Unsqueeze(Unsqueeze(x, axes=inner), axes=outer))
  let:
    places: "[axis for axis in range(rank(y)) if axis not in outer]"
  shared: skip
  replace: Unsqueeze(x, axes=sorted(outer + [places[axis] for axis in inner]))

- name: merge-squeezes
  match: Squeeze(Squeeze(x, axes=inner), axes=outer)
  let:
    places: "[axis for axis in range(rank(x)) if axis not in inner]"
  where: inner and outer
  shared: skip
  replace: Squeeze(x, axes=sorted(inner + [places[axis] for axis in outer]))

# One dynamic size can be written as -1, so long as no other size is 0.
- name: merge-into-reshape
  match: (y := (Flatten | Squeeze | Unsqueeze)((Reshape | Flatten | Squeeze | Unsqueeze)(x, ...), ...))
  let:
    static: "[n for n in shape(y) if is_static(n)]"
  where: len(static) >= rank(y) - 1 and 0 not in static
  shared: skip
  replace: Reshape(x, [n if is_static(n) else -1 for n in shape(y)])

# The first cast must lose nothing. An integer that passes through a float does not wrap around as it would directly.
- name: merge-casts
  match: Cast(Cast(x, to=between), to=t, **attrs)
  where: >
    lossless(x, between) and t != "string"
    and (is_float(x) or not is_float(between) or is_float(t) or t == "bool" or lossless(x, t))
  replace: Cast(x, to=t, **attrs)

# An input that was narrowed to int32 need not be widened again for these.
- name: drop-cast-of-indices
  match: (op := Gather | GatherElements)(table, Cast(x, to=t), **attrs)
  where: from_input(x) and dtype(x) == "int32" and t == "int64"
  replace: op(table, x, **attrs)

- name: drop-cast-before-shape
  match: (op := Shape | Size)(Cast(x, to=_), **attrs)
  where: from_input(x) and dtype(x) == "int32"
  replace: op(x, **attrs)

- name: widen-after-view
  match: (op := Flatten | Reshape | Squeeze | Unsqueeze)(Cast(x, to=t), *operands, **attrs)
  where: from_input(x) and dtype(x) == "int32" and t == "int64"
  opsets: {min: 9}
  shared: skip
  replace: Cast(op(x, *operands, **attrs), to=t)

- name: merge-concats
  match: Concat(*before, Concat(*inner, axis=a), *after, axis=a)
  shared: skip
  replace: Concat(*before, *inner, *after, axis=a)

- name: drop-empty-part
  match: Concat(*parts, axis=a)
  let:
    kept: "[part for part in parts if not proved(shape(part)[a] == 0)]"
  where: 0 < len(kept) < len(parts)
  replace: Concat(*kept, axis=a)

- name: merge-slices-of-other-axes
  match: Slice(Slice(x, starts=s1, ends=e1, axes=a1, steps=t1), starts=s2, ends=e2, axes=a2, steps=t2)
  where: all(one % rank(x) != other % rank(x) for one in a1 for other in a2)
  shared: skip
  replace: Slice(x, starts=s1 + s2, ends=e1 + e2, axes=a1 + a2, steps=None if opset() < 10 else t1 + t2)

- name: merge-slices-of-one-axis
  match: Slice(Slice(x, starts=[s1], ends=[e1], axes=[a]), starts=[s2], ends=[e2], axes=[a])
  where: min(s1, e1, s2, e2) >= 0
  shared: skip
  replace: Slice(x, starts=[s1 + s2], ends=[min(e1, s1 + e2)], axes=[a])

- name: split-into-concat
  match: Concat(*before, *Split(x, ..., axis=a), *after, axis=a)
  replace: Concat(*before, x, *after, axis=a)

- name: slices-into-concat
  match: (y := Concat(*[Slice(x, starts=[s], ends=[e], axes=[a]) for s, e in zip(starts, ends)], axis=a))
  where: >
    starts == [0] + ends[:-1] and all(s <= e for s, e in zip(starts, ends))
    and (ends[-1] >= 2**62 or ends[-1] >= shape(x)[a])
  replace: x
