"""Writes nodes at any opset, and the integer arithmetic that exporters put around them."""

import functools
import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT32, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL
LARGEST = 2**63 - 1


class NotApplicable(Exception):
    """The recipe does not fit this opset or these tensors."""


@functools.cache
def _signature(op_type, opset):
    if not onnx.defs.has(op_type, opset) or (schema := onnx.defs.get_schema(op_type, opset)).deprecated:
        return None
    return set(schema.attributes), [formal.name.lower() for formal in schema.inputs]


class Name(str):
    """A value's name, as opposed to an attribute's text."""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.pick(7, 9, 10, 11, 11, 12, 13, 13, 14, 15, 16, 17, 18, 18, 19, 20, 21, 22, 23, 24)
        self.nodes, self.initializers, self.functions = [], {}, []
        self.defaults = {}
        """The inputs that have a default, with that default."""
        self.shapes = {}
        """The float tensors that later nodes may read, with their shapes on the first feed."""
        self.rounded = set()
        """The tensors that an equivalent graph may round otherwise. Nothing discontinuous reads one."""
        self.in_function = self.recurs = False
        self._count = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem="v"):
        self._count += 1
        return Name(f"{stem}{self._count}")

    def axis(self, rank):
        return self.random.randrange(-rank if self.opset >= 11 else 0, rank)

    def axes(self, rank):
        chosen = self.random.sample(range(rank), self.random.randint(1, min(rank, 2)))
        return [axis - rank if self.opset >= 11 and self.chance(0.4) else axis for axis in chosen]

    def op(self, op_type, *inputs, outputs=1, rounds=False, **options):
        """Add a node. An option becomes an attribute or an input, as the opset has it, and None is left out."""
        if (signature := _signature(op_type, self.opset)) is None:
            raise NotApplicable
        inputs, attributes = list(inputs), {}
        for key, value in options.items():
            if value is None:
                continue
            if key in signature[0] and not isinstance(value, Name):
                attributes[key] = value
            elif key in signature[1]:
                place = signature[1].index(key)
                inputs += [""] * (place + 1 - len(inputs))
                inputs[place] = value if isinstance(value, Name) else self.constant(value)
            else:
                raise NotApplicable
        names = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        if op_type not in ("Shape", "Size") and (rounds or not self.rounded.isdisjoint(inputs)):
            self.rounded.update(names)
        return names[0] if outputs == 1 else names

    def since(self, opset, value):
        """Return an option's value from the opset that brought it, and before that None."""
        return value if self.opset >= opset else None

    def constant(self, value, dtype=None):
        """Store a value as an initializer, a Constant node or, now and then, an input's default."""
        array = np.asarray(value, dtype)
        array = array.astype(np.float32) if array.dtype == np.float64 and dtype is None else array
        name = self.name("c")
        if self.in_function or (self.opset >= 9 and self.chance(0.15)):
            self.nodes.append(helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array)))
        else:
            self.initializers[name] = numpy_helper.from_array(array, name)
            if self.chance(0.03):
                self.defaults[name] = array
        return name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def weights(self, *shape):
        if self.chance(0.1):
            return self.constant(np.full(shape, self.pick(0.0, 1.0)))
        return self.constant(self.numbers.integers(-8, 9, shape) / self.pick(4, 4, 7))

    def positives(self, *shape):
        return self.constant(self.numbers.uniform(0.5, 2, shape))

    def tensor(self, exact=False):
        names = [name for name in self.shapes if not (exact and name in self.rounded)]
        return self.pick(*names, *names[-2:], *names[-1:])

    def like(self, x):
        """Return a tensor that may well broadcast with this one."""
        shape = self.shapes[x]
        return self.pick(*(name for name, other in self.shapes.items() if other == shape[len(shape) - len(other) :]))

    def to_float(self, value):
        return self.op("Cast", value, to=FLOAT)

    def size_of(self, x, axis):
        axis %= len(self.shapes[x])
        if self.opset >= 15 and self.chance(0.4):
            return self.op("Shape", x, start=axis, end=axis + 1)
        if self.chance(0.3):
            return self.op("Unsqueeze", self.op("Gather", self.op("Shape", x), self.constant(axis)), axes=[0])
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def scalar(self, vector):
        return self.op("Squeeze", vector, axes=[0])

    def vector(self, *parts):
        return self.op("Concat", *(part if isinstance(part, str) else self.ints(part) for part in parts), axis=0)

    def number(self, depth=2):
        """Return a vector of one integer, computed from sizes, constants and the input `k`."""
        kind = self.random.random()
        if kind < 0.22:
            return self.ints(self.pick(-3, -2, -1, 0, 1, 1, 2, 2, 3, 4, 8))
        if kind < 0.27 and not self.in_function:
            return Name("k")
        if kind < 0.62 or not depth:
            x = self.tensor()
            return self.size_of(x, self.axis(len(self.shapes[x])))
        left = self.number(depth - 1)
        if kind < 0.8:
            return self.op(self.pick("Add", "Sub", "Sub", "Mul", "Min", "Max"), left, self.number(depth - 1))
        if kind < 0.88:
            divisor = self.ints(self.pick(-2, 2, 2, 3))
            self.defaults.pop(divisor, None)  # a division by 0 ends the process
            return self.op("Div", left, divisor) if kind < 0.85 else self.op("Mod", left, divisor, fmod=self.pick(0, 1))
        if kind < 0.93:
            return self.op("Where", self.condition(), left, self.number(depth - 1))
        factor = self.constant([self.pick(0.5, 0.6, 1.5, 2.0, 3.0, 0.861328125, 1 / 3)])
        real = self.op(self.pick("Mul", "Div", "Add"), self.to_float(left), factor)
        return self.op("Cast", self.op(self.pick("Floor", "Ceil", "Identity"), real), to=INT64)

    def condition(self):
        return self.op(self.pick("Equal", "Less", "Greater"), self.number(1), self.number(0))

    def body(self, inputs, build):
        """Return a sub-graph. `build` adds its nodes, and returns the names and types of its outputs."""
        outer = self.nodes, dict(self.shapes)
        self.nodes = []
        try:
            results = [(self.op("Identity", name), dtype) for name, dtype in build()]
            outputs = [helper.make_tensor_value_info(name, dtype, None) for name, dtype in results]
            return helper.make_graph(self.nodes, self.name("g"), inputs, outputs)
        finally:
            self.nodes, self.shapes = outer
