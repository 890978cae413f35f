"""The packs together, on seeded random graphs of the operators that they rewrite."""

import random

import numpy as np

from onnxmill.rules.spec import PACKS
from tests.rules.support import rewritten

OPSETS = (9, 11, 13, 18, 23)
FIRST_OPSET_WITH_INPUTS = {"Slice": 10, "Pad": 11, "Squeeze": 13, "Unsqueeze": 13, "Split": 13, "ReduceSum": 13}


class RandomGraph:
    """Grows a graph node by node. Every value's shape is static, and may hold a 0 or a 1."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.opset = self.chance.choice(OPSETS)
        self.shapes = {"x": [self.chance.choice([1, 2, 2, 3, 3, 4] + [0] * (seed % 5 == 0)) for _ in range(3)]}
        self.nodes, self.constants = [], []
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")] + [self.add_transpose] * 3
        for _ in range(10):
            self.chance.choice(steps)(self.chance.choice(list(self.shapes)[-2:]))

    def text(self):
        outputs = [name for name in self.shapes if name != "x" and sum(f" {name} " in n for n in self.nodes) == 1]
        declared = [", ".join(f"float{self.shapes[name]} {name}" for name in names) for names in (["x"], outputs)]
        return f"g ({declared[0]}) => ({declared[1]}) <{', '.join(self.constants)}> {{ {' '.join(self.nodes)} }}"

    def constant(self, numbers, dtype="int64"):
        numbers = np.asarray(numbers)
        shape = list(numbers.shape) or ""
        self.constants.append(f"{dtype}{shape} c{len(self.constants)} = {{{str(numbers.ravel().tolist())[1:-1]}}}")
        return f"c{len(self.constants) - 1}"

    def node(self, operator, inputs, *shapes, lists=None, **attributes):
        """`lists` are attributes at the older opsets, and inputs at the newer."""
        if self.opset >= FIRST_OPSET_WITH_INPUTS.get(operator, 99):
            inputs = [*inputs, *map(self.constant, lists.values())]
        else:
            attributes |= lists or {}
        names = [f"v{len(self.shapes) + index}" for index in range(len(shapes))]
        self.shapes |= dict(zip(names, map(list, shapes), strict=True))
        written = ", ".join(f"{name} = {value}" for name, value in attributes.items())
        self.nodes.append(f" {' , '.join(names)} = {operator} {written and f'<{written}>'} ( {' , '.join(inputs)} )")
        return names

    def axis(self, rank):
        return self.chance.randrange(-rank if self.opset >= 11 else 0, rank)

    def sized(self, x, axis, size):
        shape = list(self.shapes[x])
        shape[axis] = size
        return shape

    def add_transpose(self, x):
        perm = self.chance.sample(range(len(self.shapes[x])), len(self.shapes[x]))
        self.node("Transpose", [x], [self.shapes[x][axis] for axis in perm], perm=perm)

    def add_unary(self, x):
        self.node(self.chance.choice(["Relu", "Neg", "Sigmoid", "Identity"]), [x], self.shapes[x])

    def add_binary(self, x):
        other = self.chance.choice([name for name, shape in self.shapes.items() if shape == self.shapes[x]])
        self.node(self.chance.choice(["Add", "Sub", "Mul", "Max"]), [other, x], self.shapes[x])

    def add_arithmetic(self, x):
        shape = [self.chance.choice([1, size or 1]) for size in self.shapes[x][self.chance.randrange(4) :]]
        numbers = np.arange(np.prod(shape)).reshape(shape) * self.chance.randrange(2) + self.chance.randrange(2)
        operands = self.chance.sample([x, self.constant(numbers, "float")], 2)
        self.node(self.chance.choice(["Add", "Sub", "Mul"]), operands, self.shapes[x])

    def add_reshape(self, x):
        if 0 not in (shape := self.chance.sample(self.shapes[x], len(self.shapes[x]))):
            target = [0 if new == old else new for new, old in zip(shape, self.shapes[x], strict=True)]
            self.node("Reshape", [x, self.constant(target)], shape)

    def add_unsqueeze(self, x):
        axis = self.axis(len(self.shapes[x]) + 1)
        self.node("Unsqueeze", [x], np.expand_dims(np.empty(self.shapes[x]), axis).shape, lists={"axes": [axis]})

    def add_squeeze(self, x):
        if 1 in (shape := self.shapes[x]) and len(shape) > 1:
            self.node("Squeeze", [x], np.empty(shape).squeeze(shape.index(1)).shape, lists={"axes": [shape.index(1)]})

    def add_slice(self, x):
        axis, start, end = (
            self.axis(len(self.shapes[x])),
            self.chance.choice([0, 1, -2]),
            self.chance.choice([2, 9, -1]),
        )
        size = len(range(self.shapes[x][axis])[start:end])
        self.node("Slice", [x], self.sized(x, axis, size), lists={"starts": [start], "ends": [end], "axes": [axis]})

    def add_concat(self, x):
        axis = self.axis(len(self.shapes[x]))
        fitting = [
            n for n, s in self.shapes.items() if len(s) == len(self.shapes[x]) and self.sized(x, axis, s[axis]) == s
        ]
        parts = [self.chance.choice(fitting), x]
        self.node("Concat", parts, self.sized(x, axis, sum(self.shapes[part][axis] for part in parts)), axis=axis)

    def add_split(self, x):
        if (size := self.shapes[x][axis := self.axis(len(self.shapes[x]))]) > 1:
            shapes = self.sized(x, axis, 1), self.sized(x, axis, size - 1)
            parts = self.node("Split", [x], *shapes, lists={"split": [1, size - 1]}, axis=axis)
            if self.chance.randrange(2):
                self.node("Concat", self.chance.sample(parts, 2), self.shapes[x], axis=axis)

    def add_reduction(self, x):
        axis, keep = self.axis(len(self.shapes[x])), self.chance.randrange(2) or int(len(self.shapes[x]) == 1)
        if 0 not in self.shapes[x]:
            shape = np.zeros(self.shapes[x]).sum(axis, keepdims=bool(keep)).shape
            self.node("ReduceSum", [x], shape, lists={"axes": [axis]}, keepdims=keep)


def test_packs_keep_the_values_of_random_graphs():
    fired = set()
    for seed in range(200):
        graph = RandomGraph(seed)
        _, report = rewritten(graph.text(), packs=PACKS, opset=graph.opset, tolerance=1e-4)
        fired |= {outcome.name for outcome in report.rules if outcome.matches}
    assert len(fired) >= 15
