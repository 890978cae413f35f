"""For each built-in rule, graphs on which it fires and near misses on which it must not."""

from dataclasses import dataclass

import numpy as np

BIG = 2**63 - 1


@dataclass
class Case:
    rule: str
    inputs: str
    body: str
    """Its output is `y`."""
    constants: str
    result: str | None
    """The operators that are left, or None if the rule must decline."""
    opset: int
    sizes: tuple = (3, 1, 0)
    """What the dynamic axes are tried at."""
    other_outputs: tuple = ()


def fires(rule, inputs, body, result, constants="", opset=18, **options):
    return Case(rule, inputs, body, constants, result, opset, **options)


def declines(rule, inputs, body, constants="", opset=18, **options):
    return Case(rule, inputs, body, constants, None, opset, **options)


def ints(**lists):
    return ", ".join(f"int64[{len(items)}] {name} = {{{str(items)[1:-1]}}}" for name, items in lists.items())


def scalars(**numbers):
    return ", ".join(f"float {name} = {{{number}}}" for name, number in numbers.items())


def weights(dtype="float", **shapes):
    """Return constants that differ in every element, and are positive so that they can be variances."""
    tensors = []
    for seed, (name, shape) in enumerate(shapes.items()):
        numbers = np.random.default_rng(seed).uniform(0.5, 1.5, shape).round(2).ravel()
        written = numbers.astype(np.float16).view(np.uint16) if dtype == "float16" else numbers
        tensors.append(f"{dtype}{list(shape)} {name} = {{{str(written.tolist())[1:-1]}}}")
    return ", ".join(tensors)


def both(*constants):
    return ", ".join(constants)


# fmt: off
X, CUBE = "float[n,4] x", "float[n,4,5] x"
LEFT, RIGHT = "Slice (x, s1, e1, a1)", "Slice (m, s2, e2, a2)"

CLEANUP = [
    fires("drop-identity", X, "m = Relu (x) y = Identity (m)", "Relu"),
    declines("drop-identity", X, "y = Identity (x)"),
    fires("drop-dropout", X, "m, mask = Dropout <ratio = 0.3> (x) y = Abs (m)", "Abs", opset=9),
    fires("drop-dropout", X, "m = Dropout (x, r, t) y = Abs (m)", "Abs", "float r = {0.3}, bool t = {0}"),
    declines("drop-dropout", X, "m = Dropout (x, r, t) y = Abs (m)", "float r = {0.3}, bool t = {1}"),
    declines("drop-dropout", X, "m, mask = Dropout (x) y = Where (mask, m, x)"),
    fires("drop-cast", X, "m = Cast <to = 1> (x) k = CastLike (m, x) y = Abs (k)", "Abs"),
    declines("drop-cast", X, "y = Cast <to = 10> (x)"),
    fires("drop-transpose", X, "m = Transpose <perm = [0,1]> (x) y = Abs (m)", "Abs"),
    declines("drop-transpose", "float[4,4] x", "y = Transpose (x)"),
    fires("drop-same-shape", X, "s = Shape (x) m = Reshape (x, s) k = Expand (m, s) y = Abs (k)", "Abs"),
    declines("drop-same-shape", "float[n,1] x", "y = Expand (x, s)", ints(s=[1, 4])),
    declines("drop-same-shape", "float[n,k] x, float[k,n] z", "s = Shape (z) y = Reshape (x, s)"),
    fires("drop-whole-slice", X, f"m = Slice <starts = [0], ends = [{BIG}]> (x) y = Abs (m)", "Abs", opset=9),
    fires("drop-whole-slice", X, "m = Slice (x, s, e, a) y = Abs (m)", "Abs", ints(s=[0], e=[9], a=[1])),
    declines("drop-whole-slice", X, "y = Slice (x, s, e, a, t)", ints(s=[-1], e=[-BIG], a=[1], t=[-1])),
    declines("drop-whole-slice", X, "y = Slice (x, s, e)", ints(s=[0], e=[512])),
    fires("drop-zero-pad", X, 'm = Pad <pads = [0,0,0,0], value = 2.0> (x) y = Abs (m)', "Abs", opset=9),
    fires("drop-zero-pad", X, "m = Pad (x, p) y = Abs (m)", "Abs", ints(p=[0, 0, 0, 0])),
    declines("drop-zero-pad", X, "y = Pad (x, p)", ints(p=[0, 1, 0, -1])),
    fires("drop-single-input", X, "m = Concat <axis = 0> (x) k = Mean (m) y = Abs (k)", "Abs"),
    declines("drop-single-input", X, "y = Sum (x, x)"),
    fires("drop-zero-term", X, "m = Add (c, x) k = Sub (m, c) y = Abs (k)", "Abs", "float[4] c = {0,0,0,0}"),
    declines("drop-zero-term", X, "y = Sub (c, x)", scalars(c=0)),
    declines("drop-zero-term", X, "y = Add (x, c)", "float[2,1] c = {0,0}"),
    fires("drop-unit-factor", X, "m = Mul (c, x) k = Pow (m, c) y = Abs (k)", "Abs", scalars(c=1)),
    declines("drop-unit-factor", X, "y = Div (c, x)", scalars(c=1)),
    declines("drop-unit-factor", X, "y = Mul (x, c)", "float[4] c = {1,1,1,2}"),
    declines("drop-unit-factor", X, "y = Mul (x, c)", "float[1,1,1] c = {1}"),
    fires("drop-settled-where", X, "m = Where (c, z, x) y = Abs (m)", "Abs", "bool[4] c = {0,0,0,0}, float z = {7}"),
    declines("drop-settled-where", X, "y = Where (c, z, x)", "bool[4] c = {1,1,1,1}, float z = {7}"),
    declines("drop-settled-where", X, "y = Where (c, z, x)", "bool[4] c = {0,1,0,0}, float z = {7}"),
    fires("drop-double-negation", X, "m = Neg (x) k = Neg (m) y = Abs (k)", "Abs"),
    declines("drop-double-negation", X, "m = Abs (x) y = Neg (m)"),
    fires("drop-second-relu", X, "m = Relu (x) y = Relu (m)", "Relu"),
    declines("drop-second-relu", X, "m = LeakyRelu (x) y = Relu (m)"),
    fires("where-not", f"{X}, bool[n,4] c", "k = Not (c) y = Where (k, x, z)", "Where", scalars(z=7)),
    declines("where-not", f"{X}, bool[n,4] c", "k = Not (c) y = Where (k, x, z)", scalars(z=7), other_outputs=["k"]),
    fires("merge-transposes", CUBE, "m = Transpose (x) y = Transpose <perm = [1,2,0]> (m)", "Transpose"),
    declines("merge-transposes", CUBE, "m = Transpose (x) k = Abs (m) y = Transpose (k)"),
    fires("undo-reshapes", X, "m = Unsqueeze (x, a) k = Squeeze (m, a) y = Abs (k)", "Abs", ints(a=[1])),
    declines("undo-reshapes", "float[1,n] x", "m = Unsqueeze (x, a) y = Squeeze (m, b)", ints(a=[2], b=[0])),
    fires("merge-reshapes", CUBE, "m = Flatten (x) y = Reshape (m, s)", "Reshape", ints(s=[-1, 10]), opset=9),
    fires("merge-reshapes", CUBE, "m = Flatten (x) y = Reshape (m, s)", "Reshape", ints(s=[0, 2, 10])),
    fires("merge-reshapes", "float[0,4] x", "m = Unsqueeze (x, a) y = Reshape <allowzero = 1> (m, s)", "Reshape",
          ints(a=[0], s=[2, 0])),
    declines("merge-reshapes", CUBE, "m = Flatten (x) y = Reshape (m, s)", ints(s=[-1, 0, 1])),
    declines("merge-reshapes", f"{CUBE}, int64[2] s", "m = Flatten (x) y = Reshape (m, s)"),
    fires("merge-unsqueezes", "float[n,k] x", "m = Unsqueeze <axes = [1]> (x) y = Unsqueeze <axes = [0,4]> (m)",
          "Unsqueeze", opset=9),
    fires("merge-unsqueezes", X, "m = Unsqueeze (x, a) y = Unsqueeze (m, a)", "Unsqueeze", ints(a=[-1, 1])),
    declines("merge-unsqueezes", X, "m = Unsqueeze (x, a) y = Unsqueeze (m, a)", ints(a=[1]), other_outputs=["m"]),
    fires("merge-squeezes", "float[1,n,1,k,1] x", "m = Squeeze (x, a) y = Squeeze (m, b)", "Squeeze",
          ints(a=[0], b=[-1, 1])),
    declines("merge-squeezes", "float[1,n,1] x", "m = Squeeze (x, a) y = Squeeze (m)", ints(a=[0])),
    fires("merge-into-reshape", CUBE, "m = Flatten (x) y = Unsqueeze (m, a)", "Reshape", ints(a=[0])),
    declines("merge-into-reshape", "float[n,k,5] x", "m = Flatten (x) y = Unsqueeze (m, a)", ints(a=[0])),
    declines("merge-into-reshape", "float[n,0,5] x", "m = Flatten (x) y = Unsqueeze (m, a)", ints(a=[0])),
    fires("merge-casts", X, "m = Cast <to = 11> (x) y = Cast <to = 6> (m)", "Cast"),
    fires("merge-casts", "bool[n] x", "m = Cast <to = 7> (x) y = Cast <to = 1> (m)", "Cast", opset=9),
    declines("merge-casts", X, "m = Cast <to = 10> (x) y = Cast <to = 1> (m)"),
    declines("merge-casts", "int32[n] x", "m = Cast <to = 1> (x) y = Cast <to = 7> (m)"),
    declines("merge-casts", "int8[n] x", "m = Cast <to = 4> (x) y = Cast <to = 7> (m)"),
    declines("merge-casts", "int16[n] x", "m = Cast <to = 1> (x) y = Cast <to = 3> (m)"),
    declines("merge-casts", "bool[n] x", "m = Cast <to = 1> (x) y = Cast <to = 8> (m)"),
    fires("merge-concats", f"{X}, float[n,2] z",
          "m = Concat <axis = -1> (x, z) k = Concat <axis = 1> (z, x) y = Concat <axis = 1> (z, m, x, k)", "Concat"),
    declines("merge-concats", X, "m = Concat <axis = 0> (x, x) y = Concat <axis = 1> (m, m)"),
    fires("drop-empty-part", f"{X}, float[0,4] z", "y = Concat <axis = 0> (z, x, z, x)", "Concat"),
    declines("drop-empty-part", "float[0,4] x", "y = Concat <axis = 1> (x, x)"),
    declines("drop-empty-part", "float[0,4] x", "y = Concat <axis = 0> (x, x)"),
    fires("merge-slices-of-other-axes", CUBE,
          "m = Slice <starts = [1], ends = [3]> (x) y = Slice <starts = [-2], ends = [9], axes = [2]> (m)", "Slice",
          opset=9),
    fires("merge-slices-of-other-axes", CUBE, f"m = {LEFT} y = Slice (m, s2, e2, a2, t)", "Slice",
          ints(s1=[1], e1=[3], a1=[1], s2=[4], e2=[0], a2=[-1], t=[-2])),
    declines("merge-slices-of-other-axes", CUBE, f"m = {LEFT} y = {RIGHT}",
             ints(s1=[1], e1=[4], a1=[2], s2=[1], e2=[-1], a2=[-1])),
    fires("merge-slices-of-one-axis", X, f"m = {LEFT} y = {RIGHT}", "Slice",
          ints(s1=[1], e1=[BIG], a1=[0], s2=[1], e2=[BIG], a2=[-2]), sizes=(0, 1, 2, 5)),
    declines("merge-slices-of-one-axis", X, f"m = {LEFT} y = {RIGHT}",
             ints(s1=[1], e1=[4], a1=[0], s2=[-1], e2=[9], a2=[0])),
    fires("split-into-concat", X, "p, q = Split <axis = 1> (x) y = Concat <axis = 1> (x, p, q)", "Concat", opset=9),
    fires("split-into-concat", X, "p, q = Split <axis = -1> (x, s) m = Concat <axis = 1> (p, q) y = Abs (m)", "Abs",
          ints(s=[1, 3])),
    declines("split-into-concat", X, "p, q = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 1> (q, p)"),
    declines("split-into-concat", X, "p, q = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 0> (p, q)"),
    fires("slices-into-concat", X, "p = Slice (x, s, i) q = Slice (x, i, e) m = Concat <axis = 0> (p, q) y = Abs (m)",
          "Abs", ints(s=[0], i=[2], e=[BIG])),
    declines("slices-into-concat", X, "p = Slice (x, s, i) q = Slice (x, i, e) y = Concat <axis = 0> (p, q)",
             ints(s=[0], i=[2], e=[100])),
]

IMAGE = "float[n,2,4,4] x"
KERNEL, NORM = weights(w=[4, 2, 3, 3], b=[4]), weights(g=[4], beta=[4], mean=[4], var=[4])
BATCH_NORM = "y = BatchNormalization <epsilon = 0.01> (m, g, beta, mean, var)"
ROWS, SOME = "float[n,3,4] x", {"sizes": (2, 1)}
LAST = both(ints(last=[-1]), scalars(one=1, two=2, e=0.001))
CENTRED = "mu = ReduceMean (x, last) d = Sub (x, mu)"
DEVIATION = "v = ReduceMean (sq, last) ve = Add (v, e) sd = Sqrt (ve)"
LAYER_NORM = f"{CENTRED} sq = Pow (d, two) {DEVIATION} core = Div (d, sd)"
KERAS_NORM = f"""{CENTRED} sq = Mul (d, d) {DEVIATION} r = Reciprocal (sd) k = Mul (r, g) xk = Mul (x, k)
    mk = Mul (mu, k) shift = Sub (beta, mk) y = Add (xk, shift)"""
GELU = scalars(one=1, half=0.5, root=1.4142135, inverse=0.70710678, three=3, cubic=0.044715, slope=0.79788456)
ERF = "q = Div (x, root) r = Erf (q) p = Add (r, one)"
TANH = "k = Mul (cube, cubic) s = Add (x, k) u = Mul (s, slope) t = Tanh (u) p = Add (t, one) h = Mul (x, half)"
SIX = both(scalars(zero=0, six=6, sixth=1 / 6), "float[1] three = {3}")
RELU6 = "s = Add (x, three) c = Clip (s, zero, six)"

FUSE = [
    fires("batch-norm-into-conv", IMAGE, f"m = Conv <strides = [2,1]> (x, w) {BATCH_NORM}", "Conv",
          both(KERNEL, NORM), opset=9),
    fires("batch-norm-into-conv", "float[n,4,5] x", f"m = Conv <group = 2> (x, w, b) {BATCH_NORM}", "Conv",
          both(weights(w=[4, 2, 3], b=[4]), NORM)),
    fires("batch-norm-into-conv", "float16[n,2,4,4] x", f"m = Conv (x, w, b) {BATCH_NORM}", "Conv",
          weights("float16", w=[4, 2, 3, 3], b=[4], g=[4], beta=[4], mean=[4], var=[4])),
    fires("batch-norm-into-conv", IMAGE, f"m = Conv (x, w, b) other = Conv (x, w, b) {BATCH_NORM}", "Conv Conv",
          both(KERNEL, NORM), other_outputs=["other"]),
    declines("batch-norm-into-conv", IMAGE, f"m = Conv (x, w) {BATCH_NORM}", both(KERNEL, NORM), other_outputs=["m"]),
    declines("batch-norm-into-conv", f"{IMAGE}, float[4] var", f"m = Conv (x, w) {BATCH_NORM}", both(KERNEL, NORM)),
    declines("batch-norm-into-conv", IMAGE,
             "m = Conv (x, w) y, i, j = BatchNormalization <training_mode = 1> (m, g, beta, mean, var)",
             both(KERNEL, NORM)),
    fires("batch-norm-into-conv-transpose", IMAGE, f"m = ConvTranspose (x, w, b) {BATCH_NORM}", "ConvTranspose",
          both(weights(w=[2, 4, 2, 2], b=[4]), NORM), **SOME),
    declines("batch-norm-into-conv-transpose", IMAGE, f"m = ConvTranspose <group = 2> (x, w) {BATCH_NORM}",
             both(weights(w=[2, 2, 2, 2]), NORM)),
    fires("mul-into-conv", IMAGE, "m = Conv (x, w, b) k = Mul (c, m) y = Mul (k, s)", "Conv",
          both(KERNEL, weights(c=[4, 1, 1]), scalars(s=3))),
    declines("mul-into-conv", IMAGE, "m = Conv <pads = [1,1,1,1]> (x, w) y = Mul (m, c)", both(KERNEL, weights(c=[4]))),
    declines("mul-into-conv", IMAGE, "m = Conv (x, w) y = Mul (m, c)", both(KERNEL, weights(c=[4, 1, 1, 1]))),
    declines("mul-into-conv", "float16[1,1,1] x", "m = Conv (x, w) y = Mul (m, c)",
             "float16[1,1,1] w = {28672}, float16 c = {28672}"),  # 8192 * 8192 overflows
    fires("add-into-conv", IMAGE, "m = Conv (x, w) k = Add (m, s) y = Add (k, c)", "Conv",
          both(KERNEL, weights(c=[1, 4, 1, 1]), scalars(s=3)), opset=9),
    declines("add-into-conv", IMAGE, "m = Conv (x, w) y = Add (m, c)", weights(w=[1, 2, 3, 3], c=[4, 1, 1])),
    declines("add-into-conv", IMAGE, "m = Conv (x, w) y = Add (m, c)", both(KERNEL, weights(c=[1, 1, 4, 1, 1]))),
    fires("pad-into-conv", IMAGE, "m = Pad <pads = [0,0,1,2,0,0,3,0]> (x) y = Conv <pads = [1,0,0,1]> (m, w)", "Conv",
          KERNEL, opset=9, **SOME),
    fires("pad-into-conv", IMAGE, 'm = Pad (x, p, z) y = Conv <auto_pad = "VALID"> (m, w, b)', "Conv",
          both(KERNEL, ints(p=[0, 0, 0, 1, 0, 0, 1, 0]), scalars(z=0)), **SOME),
    declines("pad-into-conv", IMAGE, "m = Pad <pads = [0,0,1,1,0,0,1,1], value = 1.0> (x) y = Conv (m, w)", KERNEL, 9),
    declines("pad-into-conv", IMAGE, 'm = Pad <mode = "edge"> (x, p) y = Conv (m, w)',
             both(KERNEL, ints(p=[0, 0, 1, 1, 0, 0, 1, 1]))),
    declines("pad-into-conv", IMAGE, "m = Pad (x, p) y = Conv (m, w)", both(KERNEL, ints(p=[0, 0, -1, 0, 0, 0, 1, 1]))),
    declines("pad-into-conv", IMAGE, 'm = Pad (x, p) y = Conv <auto_pad = "SAME_UPPER"> (m, w)',
             both(KERNEL, ints(p=[0, 0, 1, 1, 0, 0, 1, 1]))),
    fires("matmul-add-into-gemm", X, "m = MatMul (x, w) y = Add (c, m)", "Gemm", weights(w=[4, 3], c=[3]), opset=9),
    declines("matmul-add-into-gemm", ROWS, "m = MatMul (x, w) y = Add (m, c)", weights(w=[4, 3], c=[3])),
    declines("matmul-add-into-gemm", "float[1,4] x", "m = MatMul (x, w) y = Add (m, c)", weights(w=[4, 3], c=[2, 3])),
    declines("matmul-add-into-gemm", "int32[n,n] x", "m = MatMul (x, x) y = Add (m, x)"),
    fires("batch-norm-into-gemm", X, "m = Gemm <beta = 2.0> (x, w, c) y = BatchNormalization (m, c, c, c, v)", "Gemm",
          both(weights(w=[4, 3], c=[3]), "float[3] v = {1, 2, 3}")),
    declines("batch-norm-into-gemm", f"{X}, float[3] v", "m = Gemm (x, w) y = BatchNormalization (m, c, c, c, v)",
             weights(w=[4, 3], c=[3])),
    fires("batch-norm-into-matmul", X, "m = MatMul (x, w) y = BatchNormalization (m, c, c, c, v)", "Gemm",
          both(weights(w=[4, 3], c=[3]), "float[3] v = {1, 2, 3}")),
    declines("batch-norm-into-matmul", "float[n,3,4] x", "m = MatMul (x, w) y = BatchNormalization (m, c, c, c, v)",
             both(weights(w=[4, 3], c=[3]), "float[3] v = {1, 2, 3}")),
    fires("mul-into-gemm", X, "m = Gemm <transB = 1> (x, w, c) y = Mul (c, m)", "Gemm", weights(w=[3, 4], c=[3])),
    declines("mul-into-gemm", X, "m = Gemm (x, w) y = Div (m, c)", both(weights(w=[4, 2]), "float[2] c = {1, 0}")),
    fires("add-into-gemm", X, "m = Gemm <beta = 0.5> (x, w, c) y = Sub (m, c)", "Gemm", weights(w=[4, 3], c=[3])),
    declines("add-into-gemm", X, "m = Gemm (x, w) y = Add (m, c)", weights(w=[4, 1], c=[3])),
    fires("layer-norm", ROWS, f"{LAYER_NORM} k = Mul (core, g) y = Add (beta, k)", "LayerNormalization",
          both(LAST, NORM)),
    fires("layer-norm", ROWS, """mu = ReduceMean <axes = [2,1]> (x) d = Sub (x, mu) again = Sub (x, mu)
          sq = Mul (again, again) v = ReduceMean <axes = [2,1]> (sq) ve = Add (e, v) sd = Sqrt (ve) r = Reciprocal (sd)
          y = Mul (r, d)""", "LayerNormalization", scalars(e=0.01), opset=17),
    declines("layer-norm", ROWS, f"{LAYER_NORM} y = Abs (core)", LAST.replace("{-1}", "{1}")),
    declines("layer-norm", "float[3,n] x", f"{LAYER_NORM} y = Abs (core)", LAST),
    declines("layer-norm", ROWS, f"{LAYER_NORM} y = Abs (core)", LAST, other_outputs=["sd"]),
    declines("layer-norm", "double[n,4] x", f"{LAYER_NORM} y = Abs (core)", LAST.replace("float", "double")),
    fires("layer-norm-with-folded-scale", ROWS, KERAS_NORM, "LayerNormalization", both(LAST, NORM)),
    declines("layer-norm-with-folded-scale", ROWS, KERAS_NORM.replace("(beta, mk)", "(mk, beta)"), both(LAST, NORM)),
    fires("rms-norm", ROWS, f"sq = Pow (x, two) {DEVIATION} r = Reciprocal (sd) k = Mul (x, r) y = Mul (g, k)",
          "RMSNormalization", both(LAST, NORM), opset=23),
    fires("rms-norm", ROWS, f"sq = Mul (x, x) {DEVIATION} r = Div (one, sd) y = Mul (x, r)", "RMSNormalization", LAST,
          opset=23),
    declines("rms-norm", ROWS, f"sq = Mul (x, x) {DEVIATION} y = Div (x, sd)", LAST, opset=22),
    fires("scale-into-norm", ROWS, "m = LayerNormalization (x, s) y = Mul (m, c)", "LayerNormalization",
          both("float[4] s = {1,1,1,1}", weights(c=[1, 1, 4]))),
    declines("scale-into-norm", ROWS, "m = LayerNormalization (x, s, c) y = Mul (m, c)",
             both("float[4] s = {1,1,1,1}", weights(c=[4]))),
    declines("scale-into-norm", ROWS, "m = LayerNormalization (x, s) y = Mul (m, c)", weights(s=[4], c=[4])),
    fires("bias-into-layer-norm", ROWS, "m = LayerNormalization <axis = 1> (x, s) y = Add (m, c)", "LayerNormalization",
          weights(s=[3, 4], c=[3, 4])),
    declines("bias-into-layer-norm", ROWS, "m = LayerNormalization (x, s) y = Add (m, c)", weights(s=[4], c=[3, 4])),
    fires("gelu", X, f"{ERF} m = Mul (x, p) y = Mul (m, half)", "Gelu", GELU, opset=20),
    fires("gelu", X, f"{ERF} m = Mul (half, p) y = Mul (x, m)", "Gelu", GELU, opset=20),
    fires("gelu", X, "q = Mul (x, inverse) r = Erf (q) p = Add (one, r) m = Mul (x, half) y = Mul (m, p)", "Gelu", GELU,
          opset=20),
    declines("gelu", X, f"{ERF} m = Mul (x, p) y = Mul (m, half)", GELU.replace("1.4142135", "1.41"), opset=20),
    declines("gelu", X, f"{ERF} m = Mul (x, p) y = Mul (m, half)", GELU, opset=19),
    fires("gelu-by-tanh", X, f"cube = Pow (x, three) {TANH} y = Mul (h, p)", "Gelu", GELU, opset=20),
    fires("gelu-by-tanh", X, f"sq = Mul (x, x) cube = Mul (x, sq) {TANH} y = Mul (p, h)", "Gelu", GELU, opset=20),
    declines("gelu-by-tanh", X, f"cube = Mul (x, x) {TANH} y = Mul (h, p)", GELU, opset=20),
    fires("hard-sigmoid", X, "s = Add (x, three) c = Clip <min = 0.0, max = 6.0> (s) y = Div (c, six)", "HardSigmoid",
          SIX, opset=9),
    fires("hard-sigmoid", X, f"{RELU6} k = Mul (c, sixth) y = Mul (x, k)", "HardSwish", SIX),
    declines("hard-sigmoid", X, "s = Add (x, three) c = Clip (s, zero) y = Div (c, six)", SIX),
    declines("hard-sigmoid", "float x", f"{RELU6} y = Div (c, six)", SIX),
    fires("hard-sigmoid-gate", X, f"{RELU6} m = Mul (x, c) y = Div (m, six)", "HardSigmoid Mul", SIX, opset=11),
    declines("hard-sigmoid-gate", X, f"{RELU6} m = Mul (s, c) y = Div (m, six)", SIX),
    fires("hard-swish", X, "m = HardSigmoid <alpha = 0.1666667> (x) y = Mul (m, x)", "HardSwish"),
    declines("hard-swish", X, "m = HardSigmoid (x) y = Mul (m, x)"),
]

PAIR = f"{CUBE}, float[n,4,5] z"
THERE, BACK = "t = Transpose <perm = [1,2,0]> (x)", "y = Transpose <perm = [2,0,1]> (m)"
ALSO = "u = Transpose <perm = [1,2,0]> (z)"

LAYOUT = [
    fires("cancel-transposes", CUBE, f"k = Abs (x) m = Transpose <perm = [1,2,0]> (k) {BACK}", "Abs"),
    fires("cancel-transposes", CUBE, f"m = Transpose (x) {BACK}", "Transpose"),
    declines("cancel-transposes", CUBE, f"{THERE} m = Flatten (t) y = Transpose (m)"),
    fires("transpose-past-unary", CUBE, f'{THERE} k = Elu <alpha = 0.3> (t) m = Clip (k, "", c) {BACK}', "Elu Clip",
          scalars(c=0.5)),
    fires("transpose-past-unary", CUBE, f"{THERE} k = Sigmoid (t) m = Mul (t, k) {BACK}", "Sigmoid Mul", opset=9),
    declines("transpose-past-unary", CUBE, f"{THERE} y = Relu (t)", other_outputs=["t"]),
    fires("transpose-past-elementwise", PAIR, f"{THERE} {ALSO} k = Less (t, u) m = Where (k, c, u) {BACK}",
          "Less Where", weights(c=[5, 1])),
    fires("transpose-past-elementwise", f"{CUBE}, float[1] z", f"{THERE} m = Div (z, t) {BACK}", "Div", opset=9),
    declines("transpose-past-elementwise", CUBE, f"{THERE} y = Add (t, c)", weights(c=[2, 1, 1, 1])),
    declines("transpose-past-elementwise", "float[n,n,n] x", f"{THERE} u = Transpose (x) y = Add (t, u)"),
    fires("transposes-around-elementwise", f"{CUBE}, float[4,5,n] z", f"{THERE} m = Sub (z, t) {BACK}",
          "Transpose Sub"),
    declines("transposes-around-elementwise", f"{CUBE}, float[5,n] z", f"{THERE} m = Sub (t, z) {BACK}"),
    fires("transpose-past-concat", PAIR, f"{THERE} {ALSO} m = Concat <axis = -1> (t, c, u) {BACK}", "Concat",
          weights(c=[4, 5, 2])),
    declines("transpose-past-concat", f"{CUBE}, float[4,5,n] z", f"{THERE} y = Concat <axis = 0> (t, z)"),
    fires("transpose-past-split", CUBE, f"{THERE} p, q = Split (t) m = Sub (p, q) {BACK}", "Split Sub", opset=9),
    fires("transpose-past-split", CUBE, f"{THERE} p, m = Split <axis = 1, num_outputs = 2> (t) {BACK}", "Split"),
    fires("transpose-past-split", CUBE, f"{THERE} p, m = Split <axis = -2> (t, s) {BACK}", "Split", ints(s=[1, 4])),
    declines("transpose-past-split", CUBE, f"{THERE} p, y = Split <num_outputs = 2> (t)", other_outputs=["t"]),
    fires("transpose-past-reduction", CUBE, f"{THERE} m = ReduceSum <axes = [1]> (t) {BACK}", "ReduceSum", opset=9),
    fires("transpose-past-reduction", CUBE, f"{THERE} y = ReduceMax <keepdims = 0> (t, a)", "ReduceMax Transpose",
          ints(a=[-2])),
    fires("transpose-past-reduction", CUBE, f"{THERE} y = ReduceL1 <keepdims = 0> (t)", "ReduceL1"),
    declines("transpose-past-reduction", CUBE, f"{THERE} y = ReduceSum <noop_with_empty_axes = 1> (t)"),
    fires("transpose-past-arg-reduction", CUBE, f"{THERE} y = ArgMax <axis = 2, keepdims = 0> (t)", "ArgMax", **SOME),
    declines("transpose-past-arg-reduction", CUBE, f"{THERE} y = ArgMin (t)", other_outputs=["t"]),
    fires("transpose-past-softmax", CUBE, f"{THERE} m = Softmax (t) {BACK}", "Softmax"),
    declines("transpose-past-softmax", CUBE, f"{THERE} m = Softmax (t) {BACK}", opset=12),
]
# fmt: on
IDS, ROWS = "int32[n,2] x", "float[3,2] w = {1, 2, 3, 4, 5, 6}"
PIXELS, FEATURES, KERNEL = "float[n,3,4,4] x", "float[n,3] x", weights(w=[2, 3, 2, 2], b=[2], c=[3, 1, 1])
ORDER, LAYER = f"{KERNEL}, {ints(o=[1, 2, 0])}", weights(w=[3, 2], v=[2, 3], b=[2], c=[3])
# fmt: off
CLEANUP += [
    fires("drop-cast-of-indices", IDS, "i = Cast <to = 7> (x) y = Gather (w, i)", "Gather", ROWS, sizes=(0,)),
    declines("drop-cast-of-indices", "uint8[n] x", "i = Cast <to = 7> (x) y = Gather (w, i)", ROWS),
    fires("drop-cast-before-shape", IDS, "i = Cast <to = 7> (x) y = Shape <start = 1> (i)", "Shape"),
    declines("drop-cast-before-shape", IDS, "m = Abs (x) i = Cast <to = 7> (m) y = Shape (i)"),
    fires("widen-after-view", IDS, "i = Cast <to = 7> (x) u = Unsqueeze (i, a) y = Cast <to = 1> (u)",
          "Unsqueeze Cast", ints(a=[1])),
    declines("widen-after-view", IDS, "i = Cast <to = 1> (x) y = Unsqueeze (i, a)", ints(a=[1])),
]
FUSE += [
    fires("scale-into-first-conv", PIXELS, "m = Div (x, c) y = Conv <pads = [1, 1, 1, 1]> (m, w, b)", "Conv", KERNEL),
    declines("scale-into-first-conv", PIXELS, "m = Mul (x, c) y = Conv (m, w)", weights(w=[2, 3, 2, 2], c=[4])),
    fires("shift-into-first-conv", PIXELS, "s = Sub (x, c) m = Mul (c, s) y = Conv (m, w)", "Conv", KERNEL),
    declines("shift-into-first-conv", PIXELS, "s = Sub (x, c) y = Conv <pads = [0, 1, 0, 0]> (s, w, b)", KERNEL),
    fires("channel-order-into-first-conv", PIXELS, "g = Gather <axis = 1> (x, o) y = Conv (g, w, b)", "Conv", ORDER),
    declines("channel-order-into-first-conv", PIXELS, "g = Gather <axis = 1> (x, o) y = Conv (g, w, b)",
             f"{KERNEL}, {ints(o=[1, 1, 0])}"),
    fires("scale-into-first-product", FEATURES, "m = Mul (x, c) y = MatMul (m, w)", "MatMul", LAYER),
    fires("scale-into-first-product", FEATURES, "m = Div (x, c) y = Gemm <transB = 1> (m, v, b)", "Gemm", LAYER),
    declines("scale-into-first-product", FEATURES, "r = Relu (x) m = Mul (r, c) y = MatMul (m, w)", LAYER),
    fires("shift-into-first-gemm", FEATURES, "s = Sub (x, c) y = Gemm (s, w, b)", "Gemm", LAYER),
    fires("shift-into-first-gemm", FEATURES, "s = Add (c, x) y = Gemm <transB = 1> (s, v)", "Gemm", LAYER),
    declines("shift-into-first-gemm", FEATURES, "s = Sub (x, c) y = Gemm <alpha = 2.0> (s, w, b)", LAYER),
]
# fmt: on

CASES = {"cleanup": CLEANUP, "fuse": FUSE, "layout": LAYOUT}
