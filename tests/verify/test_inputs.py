"""Models of many kinds reach `numeric` with no help, and a wrong rule in them is caught."""

import pytest

from tests.verify.jobs import EXACT_RELU, INFER, WRONG_RELU


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()"


def ramp(name, *shape):
    """A constant with distinct elements of both signs."""
    size = 1
    for dim in shape:
        size *= dim
    return f"""{name}_0 = Constant<value = float {{0}}>()  {name}_n = Constant<value = float {{{size}}}>()
        {name}_1 = Constant<value = float {{1}}>()  {name}_r = Range({name}_0, {name}_n, {name}_1)
        {name}_s = Sin({name}_r)  {ints(f"{name}_shape", *shape)}  {name} = Reshape({name}_s, {name}_shape)"""


MODELS = {
    "indices in small tables": """g (int64[b, s] ids, int32[b, s] kinds) => (float[b, s, 2] y)
        <float[3, 2] words = {1, -2, 3, -4, 5, -6}, float[2, 2] types = {-1, 0, 0, -1}> {
        w = Gather(words, ids)  k = Gather(types, kinds)  e = Add(w, k)  y = Relu(e) }""",
    "indices in another input": """g (float[b, s] x, int64[b, k] at) => (float[b, k] y) {
        e = GatherElements<axis = 1>(x, at)  y = Relu(e) }""",
    "a cache and its mask": """g (float[b, seq] x, float[b, past] cache, int64[b, total] mask) => (float[b, total] y) {
        all = Concat<axis = 1>(cache, x)  m = Cast<to = 1>(mask)  kept = Mul(all, m)  y = Relu(kept) }""",
    "a mask that is named after a formula": """g (float[b, 1] x, float[b, past] cache, float[b, "past + 1"] mask)
        => (float[b, ?] y) { all = Concat<axis = 1>(cache, x)  kept = Mul(all, mask)  y = Relu(kept) }""",
    "unnamed axes that must be equal": """g (float[?, ?] p, float[?, ?] q, float[2, ?, 3] state)
        => (float[?, ?] y, float[?, ?, ?] z) {
        s = Add(p, q)  y = Relu(s)  last = Constant<value = int64[1] {1}>()
        mean = ReduceMean(s, last)  z = Mul(state, mean) }""",
    "a decoder with two branches": """g (float[b, seq] x, float[b, past] cache, float[b, total] mask,
        bool[1] use_cache_branch) => (float[b, ?] y) { y = If(use_cache_branch) <
            then_branch = t () => (float[b, ?] a) { all = Concat<axis = 1>(cache, x)  a = Mul(all, mask) },
            else_branch = e () => (float[b, ?] r) { kept = Mul(x, mask)  r = Relu(kept) }> }""",
    "an image of one size only": f"""g (float[b, 1, h, w] x) => (float[b, 196] y) {{
        p = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(x)  f = Flatten(p)  {ramp("places", 196)}
        e = Add(f, places)  y = Relu(e) }}""",
    "a multiple of the stride": """g (float[b, 1, h, w] x) => (float[b, 1, h, w] y) <float[4] up = {1, 1, 32, 32}> {
        p = MaxPool<kernel_shape = [32, 32], strides = [32, 32]>(x)  u = Resize(p, "", up)
        s = Mul(x, u)  y = Relu(s) }""",
    "a sample rate": """g (float[b, t] x, int64 rate) => (float[b, t] y) <int64 wide = {16000}, int64 narrow = {8000}> {
        is_narrow = Equal(rate, narrow)  is_wide = Equal(rate, wide)
        r = Relu(x)  n = Neg(x)  other = Where(is_narrow, n, x)  y = Where(is_wide, r, other) }""",
    "lengths of sequences": f"""g (float[t, b, 2] x, int32[b] lengths) => (float[t, 1, b, 3] y) {{
        {ramp("w", 1, 12, 2)} {ramp("r", 1, 12, 3)}
        states = LSTM<hidden_size = 3>(x, w, r, "", lengths)  y = Relu(states) }}""",
    "a logarithm": "g (float[b, t] x) => (float[b, t] y) { l = Log(x)  y = Relu(l) }",
    "a spectrogram": """g (float[b, samples, 1] x) => (float[b, ?, 201, 2] y) <int64 step = {160}, int64 size = {400}> {
        s = STFT(x, step, "", size)  y = Relu(s) }""",
    "boxes after suppression": """g (float[1, n, 4] boxes, float[1, 1, n] scores) => (float[1, ?, 4] y)
        <int64[1] most = {10}, float[1] overlap = {0.5}, float[1] least = {0.1}, int64 column = {2}> {
        kept = NonMaxSuppression(boxes, scores, most, overlap, least)  at = Gather<axis = 1>(kept, column)
        picked = Gather<axis = 1>(boxes, at)  y = Relu(picked) }""",
    "more than k elements": """g (float[n, 4] x) => (float[100, 4] y) <int64[1] k = {100}> {
        top, at = TopK<axis = 0>(x, k)  y = Relu(top) }""",
    "bytes of an image": """g (uint8[b, h, w, 3] x) => (float[b, h, w, 3] y) <float mean = {127}> {
        f = Cast<to = 1>(x)  c = Sub(f, mean)  y = Relu(c) }""",
    "quantized": """g (float[b, 8] x) => (int8[b, 8] y) <float scale = {0.05}, int8 zero = {0}> {
        q = QuantizeLinear(x, scale, zero)  d = DequantizeLinear(q, scale, zero)  r = Relu(d)
        y = QuantizeLinear(r, scale, zero) }""",
    "half precision": "g (float16[b, 8] x) => (float16[b, 8] y) { r = Relu(x)  y = Softmax(r) }",
    "bfloat16": "g (bfloat16[b, 8] x) => (bfloat16[b, 8] y) { f = Cast<to = 1>(x)  r = Relu(f)  y = Cast<to = 16>(r) }",
    "a classifier of strings": """g (string[n, 1] city) => (string[n] label, seq(map(string, float)) odds) {
        code = ai.onnx.ml.LabelEncoder<keys_strings = ["oslo", "rome", "lima"], values_floats = [-1.0, 0.5, 2.0]>(city)
        r = Relu(code)
        label, scores = ai.onnx.ml.LinearClassifier<classlabels_strings = ["no", "yes"], coefficients = [-1.0, 1.0],
            intercepts = [1.0, -1.0]>(r)
        odds = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(scores) }""",
    "a map": """g (map(string, float) features) => (float[1, 4] y) {
        v = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c", "d"]>(features)  y = Relu(v) }""",
    "sequences": """g (seq(float[n]) xs) => (seq(float[?]) ys) {
        all = ConcatFromSequence<axis = 0>(xs)  r = Relu(all)  ys = SequenceInsert(xs, r) }""",
    "an optional": "g (optional(float[n]) x) => (float[n] y) { v = OptionalGetElement(x)  y = Relu(v) }",
    "no declared rank": """g (float[] x) => (float[] y) { p = MaxPool<kernel_shape = [2, 2]>(x)
        n = Neg(p)  y = Relu(n) }""",
    "a shape as an input": """g (float[1] x, int64[2] size) => (float[?, ?] y) {
        e = Expand(x, size)  noise = RandomNormalLike(e)  s = Add(e, noise)  y = Relu(s) }""",
    "a threshold far from zero": """g (float[n, 4] x) => (bool[n, 4] y) <float limit = {150}> {
        r = Relu(x)  y = Greater(r, limit) }""",
}


@pytest.mark.parametrize("kind", MODELS)
def test_generated_inputs_exercise_the_model(jobs, kind):
    verification = jobs.run(MODELS[kind], INFER, EXACT_RELU)
    assert (verification.level, verification.warnings) == ("numeric", []), verification.reason
    jobs.refused(MODELS[kind], WRONG_RELU)


def test_a_mask_has_padding(jobs):
    model = """g (float[b, s] x, int64[b, s] mask) => (float[b, s] y) <float one = {{1}}, float low = {{{}}}> {{
        m = Cast<to = 1>(mask)  off = Sub(one, m)  bias = Mul(off, low)  y = Add(x, bias) }}"""
    jobs.told_apart(model.format(-100), model.replace("low", "high").format(100))


def test_sizes_of_one_are_tried(jobs):
    model = "g (float[b, 1, 4] x) => (float[b, 4] y) <int64[1] axis = {{1}}> {{ s = Squeeze({})  y = Relu(s) }}"
    assert jobs.told_apart(model.format("x, axis"), model.format("x")).details["sizes"] == {"b": 1}


def test_the_same_job_tries_the_same_inputs(jobs):
    errors = [jobs.refused(MODELS["a cache and its mask"], WRONG_RELU).to_dict() for _ in range(2)]
    assert errors[0] == errors[1]
