"""Small models with seeded weights, and runs of `cast` and `quantize` on them."""

import re

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest

import onnxmill
from tests.support.models import floats


def model_of(text, opset=18, **weights):
    """A weight is an array, or a shape that is filled so that its layer keeps the scale of its input."""
    header = f'<ir_version: 8, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    for seed, (name, weight) in enumerate(weights.items()):
        if isinstance(weight, tuple):
            inputs = np.prod(weight[1:]) if len(weight) > 2 else weight[0]
            weight = floats(*weight, seed=seed) / np.float32(np.sqrt(inputs))
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def perceptron(**weights):
    return model_of(
        """g (float[n, 64] x) => (float[n, 16] y) {
            [first] a = MatMul(x, w1)  b = Relu(a)  [second] c = Gemm<transB=1>(b, w2, b2)  d = Tanh(c)
            [third] y = MatMul(d, w3)
        }""",
        **{"w1": (64, 96), "w2": (64, 96), "b2": (64,), "w3": (64, 16), **weights},
    )


def convolutional(opset=18):
    ones = np.ones(16, np.float32)
    return model_of(
        """g (float[n, 3, 12, 12] x) => (float[n, 10] y) {
            [stem] a = Conv<pads=[1, 1, 1, 1]>(x, w1)  b = BatchNormalization(a, scale, shift, mean, variance)
            c = Relu(b)  d = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(c)
            [wide] e = Conv(d, w2, b2)  f = Relu(e)
            [depthwise] h = Conv<group=16, dilations=[2, 2], pads=[2, 2, 2, 2]>(f, w3)  i = Add(h, d)  j = Relu(i)
            [last] k = Conv<strides=[2, 2], auto_pad="SAME_UPPER">(j, w4)  l = GlobalAveragePool(k)  m = Flatten(l)
            [head] y = Gemm(m, w5)
        }""",
        opset,
        w1=(16, 3, 3, 3),
        scale=ones,
        shift=(16,),
        mean=(16,),
        variance=ones,
        w2=floats(16, 16, 1, 1) * np.geomspace(0.02, 1, 16, dtype=np.float32).reshape(-1, 1, 1, 1),
        b2=ones / 99,
        w3=(16, 1, 3, 3),
        w4=(16, 16, 3, 3),
        w5=(16, 10),
    )


def language(head="stored"):
    """Its head is the embedding table, either stored a second time or read through a Transpose."""
    table = floats(200, 64, seed=9)
    return model_of(
        f"""g (int64[n, seq] ids) => (float[n, seq, 200] logits) {{
            e = Gather(table, ids)  a = MatMul(e, w1)  b = Relu(a)  c = MatMul(b, w2)  d = Add(c, e)
            {"head = Transpose(table)" if head == "transposed" else ""}  logits = MatMul(d, head)
        }}""",
        table=table,
        w1=(64, 128),
        w2=(128, 64),
        **{"stored": {"head": table.T.copy()}, "transposed": {}, "own": {"head": (64, 200)}}[head],
    )


def rows(seed):
    return {"x": floats(24, 64, seed=100 + seed)}


def images(seed):
    return {"x": floats(2, 3, 12, 12, seed=100 + seed)}


def tokens(seed):
    return {"ids": np.random.default_rng(seed).integers(200, size=(2, 20))}


def run_as_deployed(path, feed, optimized_copy=None):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if optimized_copy:
        options.optimized_model_filepath = str(optimized_copy)
    return ort.InferenceSession(str(path), options, ["CPUExecutionProvider"]).run(None, feed)


class Mill:
    def __init__(self, folder):
        self.folder = folder
        self.source, self.output = folder / "source.onnx", folder / "result.onnx"

    def samples(self, make, count=12, name="samples"):
        (folder := self.folder / name).mkdir(exist_ok=True)
        for seed in range(count):
            np.savez(folder / f"{seed}.npz", **make(seed))
        return str(folder)

    def run(self, model, *steps, samples=None, **verify):
        onnx.save(model, self.source)
        given = [self.samples(samples)] if callable(samples) else samples or []
        return onnxmill.run({"steps": list(steps), "verify": {"samples": given, **verify}}, self.source, self.output)

    def refused(self, code, *arguments, **options):
        self.output.unlink(missing_ok=True)
        with pytest.raises(onnxmill.Error) as caught:
            self.run(*arguments, **options)
        assert caught.value.code == code, caught.value
        assert not self.output.exists()
        return caught.value

    @property
    def result(self):
        model = onnx.load(self.output)
        onnx.checker.check_model(model, full_check=True)
        return model

    def operators(self):
        return [node.op_type for node in self.result.graph.node]

    def kernels(self, feed):
        """Return the operators that onnxruntime makes of the result."""
        run_as_deployed(self.output, feed, self.folder / "optimized.onnx")
        return [node.op_type for node in onnx.load(self.folder / "optimized.onnx").graph.node]

    def stored_types(self, least_size=512):
        large = [tensor for tensor in self.result.graph.initializer if np.prod(tensor.dims) >= least_size]
        return {re.sub("_q$", "", t.name): onnx.TensorProto.DataType.Name(t.data_type).lower() for t in large}

    def error(self, feed):
        got, want = (run_as_deployed(path, feed)[0].astype(float) for path in (self.output, self.source))
        return np.linalg.norm(got - want) / np.linalg.norm(want)


def quantize(mode, **options):
    return {"type": "quantize", "mode": mode, **options}


def cast(to="float16", **options):
    return {"type": "cast", "to": to, **options}
