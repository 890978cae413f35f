"""Grows random graphs, a few nodes at a time, and keeps the nodes that onnxruntime can run."""

import random

import numpy as np
import onnx.parser
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from tests.shapes.claims import all_values, exposing_all

REFUSALS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.RuntimeException,
    runtime.NotImplemented,
)
AXES = ("a", "b", "c")
BIGGEST = 2**63 - 1


class RandomGraph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.opset = self.pick(13, 18, 22)
        choices = (*AXES, *AXES, 1, 2, 4) if seed % 5 else (1, 2, 3, 4, 5, 6)
        self.inputs = {f"x{index}": [self.pick(*choices) for _ in range(self.pick(1, 2, 3, 3))] for index in range(3)}
        self.lines, self.count = [], 0
        self.typical = {axis: self.pick(2, 4, 4, 6) for axis in AXES}
        self.tensors = {name: array.shape for name, array in self.feed(self.typical).items() if name in self.inputs}
        for _ in range(10):
            self._grow()

    def pick(self, *choices):
        return self.random.choice(choices)

    def feed(self, sizes):
        values = np.random.default_rng(sum(sizes.values()))
        shapes = {name: [sizes.get(size, size) for size in shape] for name, shape in self.inputs.items()}
        floats = {name: values.integers(-1, 2, shape).astype(np.float32) for name, shape in shapes.items()}
        return floats | {"k": values.integers(-1, 4, [1])}

    def feeds(self):
        yield self.feed(self.typical)
        for _ in range(12):
            yield self.feed({axis: self.pick(0, 1, 1, 2, 3, 5, 9, size, size) for axis, size in self.typical.items()})

    def proto(self):
        """The outputs are some of the tensors, so that some nodes are needed by none."""
        inputs = ", ".join(f"float[{','.join(map(str, shape))}] {name}" for name, shape in self.inputs.items())
        outputs = ", ".join(f"float[] {name}" for name in list(self.tensors)[-3:])
        header = f'<ir_version: 10, opset_import: ["" : {self.opset}]>'
        return onnx.parser.parse_model(f"{header} g ({inputs}, int64[1] k) => ({outputs}) {{ {' '.join(self.lines)} }}")

    def _grow(self):
        mark = len(self.lines)
        name = self._step()
        try:
            array = all_values(exposing_all(self.proto()), self.feed(self.typical))[name]
        except REFUSALS:
            array = None
        # An empty result would make most of what follows trivial.
        if array is None or not array.size or array.size > 2000 or not 1 <= array.ndim <= 5:
            del self.lines[mark:]
        else:
            self.tensors[name] = array.shape

    def _step(self, source=None, nested=False):
        x = source or self.tensor()
        steps = [self.slice, self.slice, self.broadcast, self.concat, self.reshape, self.reshape, self.expand, self.pad]
        steps += [self.window, self.resize, self.reduce, self.rearrange, self.select, self.generate, self.product]
        steps += [] if nested else [self.branch, self.loop, self.scan, self.sequence]
        return self.pick(*steps)(x, len(self.tensors[x]) if x in self.tensors else self.inner_rank)

    def tensor(self):
        return self.pick(*self.tensors, *list(self.tensors)[-2:])

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        listed = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        self.lines.append(f"{', '.join(names)} = {op_type} {f'<{listed}>' if listed else ''} ({', '.join(inputs)})\n")
        return self.pick(*names)

    def ints(self, *values):
        return self.op("Constant", value_ints=list(values))

    def floats(self, *values):
        return self.op("Constant", value_floats=[float(value) for value in values])

    def axis(self, rank):
        return self.random.randrange(-rank, rank)

    def size_of(self, x, axis):
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def number(self, depth=2):
        """A vector of one integer, computed from sizes, constants and the input `k`."""
        kind = self.random.random()
        if kind < 0.25:
            return self.ints(self.pick(-3, -2, -1, 0, 1, 1, 2, 2, 3, 4))
        if kind < 0.3:
            return "k"
        if kind < 0.6 or not depth:
            x = self.tensor()
            return self.size_of(x, self.axis(len(self.tensors[x])))
        left, right = self.number(depth - 1), self.number(depth - 1)
        if kind < 0.78:
            return self.op(self.pick("Add", "Sub", "Mul", "Min", "Max"), left, right)
        if kind < 0.86:
            divisor = self.pick(self.ints(self.pick(-2, 2, 3)), self.positive())
            return self.op("Div", left, divisor) if kind < 0.83 else self.op("Mod", left, divisor, fmod=self.pick(0, 1))
        if kind < 0.92:
            return self.op("Where", self.condition(), left, right)
        real = self.op("Cast", left, to=1)
        for _ in range(self.pick(1, 2)):
            real = self.op(self.pick("Mul", "Div", "Add", "Sub"), real, self.floats(self.pick(0.5, 0.6, 1.5, 2, 3, -2)))
        return self.op("Cast", self.op(self.pick("Floor", "Ceil", "Identity"), real), to=7)

    def positive(self):
        """onnxruntime crashes on some divisions by 0."""
        return self.op("Add", self.op("Abs", self.number(0)), self.ints(1))

    def condition(self):
        return self.op(self.pick("Equal", "Less", "Greater", "LessOrEqual"), self.number(1), self.number(0))

    def numbers(self, count):
        return self.op("Concat", *(self.number(1) for _ in range(count)), axis=0)

    def slice(self, x, rank):
        start, end = (self.pick(self.number(), self.ints(self.pick(0, -1, BIGGEST, -BIGGEST))) for _ in range(2))
        return self.op("Slice", x, start, end, self.ints(self.axis(rank)), self.ints(self.pick(1, 1, 1, 2, 3, -1, -2)))

    def broadcast(self, x, rank):
        return self.op(self.pick("Add", "Mul", "Max"), x, self.tensor())

    def concat(self, x, rank):
        others = [name for name, shape in self.tensors.items() if len(shape) == rank] or [x]
        return self.joined(x, self.pick(*others), rank)

    def joined(self, x, y, rank):
        axis, margin = self.axis(rank), self.ints(*[1] * rank, *[0] * rank)
        # onnxruntime does not check an empty input's sizes. This unused node fails where the standard says so.
        self.op("Concat", self.op("Pad", x, margin), self.op("Pad", y, margin), axis=axis)
        return self.op("Concat", x, y, axis=axis)

    def refuse_if(self, condition):
        """Add an unused node that fails the run, so that the run is not held against the engine."""
        self.op("Gather", self.ints(0), self.op("Cast", condition, to=7))

    def reshape(self, x, rank):
        zero = self.ints(0)
        parts = [self.pick(self.size_of(x, axis), self.size_of(x, axis), zero) for axis in range(rank)]
        parts[self.axis(rank)] = self.pick(self.ints(-1), self.number())
        if self.pick(True, False):
            parts[self.axis(rank)] = self.number(1)
        if self.pick(True, False):
            self.random.shuffle(parts)
        options = {"allowzero": self.pick(0, 1)} if self.opset > 13 else {}
        parts = parts[: self.pick(1, 2, 9, 9)]
        target = self.op("Concat", *parts, axis=0)
        if options.get("allowzero"):  # the standard forbids 0 beside -1
            has_minus_one = self.op("Less", self.op("ReduceMin", target), zero)
            self.refuse_if(self.op("And", self.op("Equal", target, zero), has_minus_one))
        else:  # the engine's one assumption
            for part in (part for part in parts if part != zero):
                self.refuse_if(self.op("Equal", part, zero))
        return self.op("Reshape", x, target, **options)

    def expand(self, x, rank):
        if self.pick(True, False):
            return self.op("Tile", x, self.numbers(rank))
        return self.op("Expand", x, self.pick(self.numbers(self.pick(1, rank)), self.op("Shape", self.tensor())))

    def pad(self, x, rank):
        pads = [self.pick(self.ints(0), self.ints(0), self.number(1)) for _ in range(2 * rank)]
        return self.op("Pad", x, self.op("Concat", *pads, axis=0))

    def window(self, x, rank):
        line = self.op("Unsqueeze", self.op("Flatten", x, axis=self.axis(rank)), self.ints(1))
        kernel, op_type = self.pick(1, 2, 3), self.pick("Conv", "ConvTranspose", "MaxPool", "AveragePool")
        options = {"strides": [self.pick(1, 2, 3)], "kernel_shape": [kernel]}
        if op_type != "AveragePool" or self.opset > 18:
            options["dilations"] = [self.pick(1, 1, 2)]
        if self.pick(True, True, False):
            options["pads"] = [self.random.randrange(kernel) for _ in range(2)]
        else:
            options["auto_pad"] = self.pick('"SAME_UPPER"', '"SAME_LOWER"', '"VALID"')
        if "Pool" in op_type:
            if "SAME" in options.get("auto_pad", ""):
                options.pop("dilations", None)  # here onnxruntime departs from the standard
            self.refuse_if(self.op("Equal", self.size_of(line, 2), self.ints(0)))
            return self.op(op_type, line, ceil_mode=self.pick(0, 1), **options)
        if op_type == "ConvTranspose":
            options["output_padding"] = [self.random.randrange(options["strides"][0])]
        return self.op(op_type, line, self.op("ConstantOfShape", self.ints(1, 1, kernel)), **options)

    def resize(self, x, rank):
        x, rank = self.op("Flatten", x, axis=self.axis(rank)), 2  # onnxruntime aborts if the scales miss the rank
        if self.pick(True, False, False):
            return self.op("Resize", x, '""', '""', self.numbers(rank))
        return self.op("Resize", x, '""', self.floats(*(self.pick(1, 1, 2, 0.5, 1.5, 0.6, 1 / 3) for _ in range(rank))))

    def reduce(self, x, rank):
        return self.op("ReduceSum", x, self.pick(self.ints(self.axis(rank)), "k"), keepdims=self.pick(0, 1))

    def rearrange(self, x, rank):
        axis = self.axis(rank)
        return self.pick(
            lambda: self.op("Transpose", x, perm=self.random.sample(range(rank), rank)),
            lambda: self.op("Flatten", x, axis=axis),
            lambda: self.op("Unsqueeze", x, self.ints(axis)),
            lambda: self.op("Squeeze", x, *self.pick([], [self.ints(axis)])),
            lambda: self.op("Split", x, self.numbers(2), axis=axis, outputs=2),
            lambda: self.op("Split", x, axis=axis, outputs=2, **({"num_outputs": 2} if self.opset > 13 else {})),
        )()

    def select(self, x, rank):
        return self.pick(
            lambda: self.op("Gather", x, self.numbers(self.pick(1, 2)), axis=self.axis(rank)),
            lambda: self.op("Cast", self.op("NonZero", x), to=1),
            lambda: self.op("Cast", self.op("TopK", x, self.number(), axis=self.axis(rank), outputs=2), to=1),
            lambda: self.op("Cast", self.op("Unique", x, outputs=4), to=1),
        )()

    def generate(self, x, rank):
        if self.pick(True, False):
            return self.op("ConstantOfShape", self.numbers(self.pick(1, 2)))
        kind = self.pick(1, 7)
        bounds = [self.number(), self.number(), self.ints(self.pick(1, 1, 2, -1, -3))]
        scalars = [self.op("Cast", self.op("Squeeze", bound), to=kind) for bound in bounds]
        return self.op("Cast", self.op("Range", *scalars), to=1)

    def product(self, x, rank):
        return self.op("MatMul", x, self.pick(self.tensor(), self.op("Transpose", self.tensor())))

    def _body(self, inputs, build):
        """Return the text of a sub-graph. `build` adds its nodes, and returns its typed outputs."""
        outer, self.lines = self.lines, []
        outputs = build()
        text, self.lines = f"{self.name()} ({inputs}) => ({', '.join(outputs)}) {{ {' '.join(self.lines)} }}", outer
        return text

    def _inner(self, x, rank):
        self.inner_rank = rank
        return f"float[] {self.op('Identity', self._step(x, nested=True))}"

    def branch(self, x, rank):
        bodies = {name: self._body("", lambda: [self._inner(x, rank)]) for name in ("then_branch", "else_branch")}
        return self.op("If", self.condition(), **bodies)

    def loop(self, x, rank):
        turn, going, state = self.name(), self.name(), self.name()

        def build():
            stop = self.op("Less", turn, self.op("Squeeze", self.number(0)))
            more = self.pick(self.op("Identity", going), stop)
            grown = f"float[] {self.joined(state, x, rank)}"
            return [f"bool {more}", self.pick(grown, self._inner(state, rank)), self._inner(x, rank)]

        body = self._body(f"int64 {turn}, bool {going}, float[] {state}", build)
        limit = self.op("Squeeze", self.op("Min", self.number(1), self.ints(3)))
        return self.op("Loop", limit, '""', x, body=body, outputs=2)

    def scan(self, x, rank):
        item = self.name()
        body = self._body(f"float[] {item}", lambda: [self._inner(self.op("Unsqueeze", item, self.ints(0)), rank)])
        filled = self.op("Pad", x, self.ints(*[1] * rank, *[0] * rank))  # it crashes on an empty input, too
        return self.op("Scan", filled, body=body, num_scan_inputs=1, scan_input_axes=[self.axis(rank)])

    def sequence(self, x, rank):
        items = self.pick(
            lambda: self.op("SequenceConstruct", x, self.tensor()),
            lambda: self.op("SplitToSequence", x, axis=self.axis(rank), keepdims=self.pick(0, 1)),
            lambda: self.op("SplitToSequence", x, self.op("Squeeze", self.positive()), axis=self.axis(rank)),
        )()
        position = self.op("Squeeze", self.number(0))
        items = self.pick(
            lambda: items,
            lambda: self.op("SequenceInsert", items, self.tensor(), *self.pick([], [position])),
            lambda: self.op("SequenceErase", items, *self.pick([], [position])),
        )()
        if self.pick(True, False):
            return self.op("SequenceAt", items, position)
        return self.op("ConcatFromSequence", items, axis=self.axis(rank), new_axis=self.pick(0, 1))
