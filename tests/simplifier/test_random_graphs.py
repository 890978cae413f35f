"""Wherever a random graph runs, zero sizes included, its simplified form gives the same outputs."""

import numpy as np
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.steps.simplify import Simplify
from tests.shapes.claims import all_values, exposing_all, open_session
from tests.shapes.random_graphs import REFUSALS, RandomGraph


class RedundantGraph(RandomGraph):
    """Adds what a simplifier feeds on, and lets a computed Reshape entry be 0."""

    def _step(self, source=None, nested=False):
        if self.random.random() < 0.5:
            return super()._step(source, nested)
        x = source or self.tensor()
        steps = [self.weighted, self.twice, self.no_op, self.regroup, self.regroup, self.sizes, self.trim, self.layer]
        return self.pick(*steps)(x, len(self.tensors[x]) if x in self.tensors else self.inner_rank)

    def weighted(self, x, rank):
        filled = self.op("Expand", self.floats(self.pick(0, 1, 2)), self.ints(self.pick(1, 4, 100)))
        weight = self.op(self.pick("Sqrt", "Cos", "Neg", "Identity"), filled)
        return self.op(self.pick("Add", "Mul", "Sub"), x, self.pick(weight, self.op("ReduceMax", weight)))

    def twice(self, x, rank):
        left, right = (self.op("LeakyRelu", x, alpha=self.pick(0.5, 0.25)) for _ in range(2))
        return self.op("Concat", left, right, axis=self.axis(rank))

    def no_op(self, x, rank):
        return self.pick(
            lambda: self.op(self.pick("Identity", "Dropout"), x),
            lambda: self.op("Cast", self.op("Cast", x, to=self.pick(1, 6, 9, 11)), to=1),
            lambda: self.op(self.pick("Reshape", "Expand"), x, self.op("Shape", self.pick(x, self.tensor()))),
        )()

    def regroup(self, x, rank):
        parts = [self.size_of(x, axis) for axis in range(rank)]
        axis = self.random.randrange(rank)
        parts[axis : axis + 2] = self.pick(
            [self.op("Mul", parts[axis], parts[axis + 1] if axis + 1 < rank else self.ints(1))],
            [self.ints(-1)],
            [self.ints(1), *parts[axis : axis + 2]],
            parts[axis : axis + 2][::-1],
        )
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0))

    def sizes(self, x, rank):
        return self.op("Cast", self.op("Concat", self.op("Shape", x), self.numbers(2), axis=0), to=1)

    def trim(self, x, rank):
        axis = self.axis(rank)
        start, end = (self.op("Sub", self.size_of(x, axis), self.ints(self.pick(-1, 0, 1, 3))) for _ in range(2))
        return self.op("Slice", x, self.pick(start, self.ints(0)), end, self.ints(axis))

    def layer(self, x, rank):
        line = self.op("Unsqueeze", self.op("Flatten", x, axis=self.axis(rank)), self.ints(1))
        padded = self.op("Pad", line, self.ints(0, 0, self.pick(0, 1), 0, 0, self.pick(0, 2)))
        y = self.op("Conv", padded, self.op("Reshape", self.floats(1, -2), self.ints(1, 1, 2)))
        return self.op("BatchNormalization", y, *(self.floats(self.pick(1, 4)) for _ in range(4)), epsilon=0.0)


def check(seed):
    """Return on how many feeds the graph ran."""
    graph = RedundantGraph(seed)
    source, ran = graph.proto(), 0
    model = ir.from_proto(graph.proto())
    report = onnxmill.simplify(model)
    Simplify().check(model, report)
    assert report.nodes_after <= report.nodes_before and not report.warnings
    everything, before, after = exposing_all(source), open_session(source), open_session(ir.to_proto(model))
    for feed in graph.feeds():
        try:
            values, expected = all_values(everything, feed), before.run(None, feed)
        except REFUSALS:
            continue
        # After no turn, onnxruntime gives a loop's stacked output whatever shape it could infer.
        if all(len(values[node.output[1]]) for node in source.graph.node if node.op_type == "Loop"):
            for got, want in zip(after.run(None, feed), expected, strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)
            ran += 1
    assert not onnxmill.simplify(model).changed
    return ran


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_graphs_keep_their_outputs(first):
    assert sum(map(check, range(first, first + 20))) > 60
