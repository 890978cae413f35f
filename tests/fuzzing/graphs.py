"""Grows a random model a recipe at a time, and keeps each recipe that runs on most of the model's feeds."""

import numpy as np
import onnx
from onnx import helper

from tests.fuzzing import control, layers, shaping
from tests.fuzzing.runtime import REFUSALS, open_session, run
from tests.fuzzing.writer import FLOAT, INT64, Name, NotApplicable, Writer

AXES = ("a", "b", "c")
RECIPES = [*shaping.RECIPES, *layers.RECIPES, *control.RECIPES]
ORDINARY_VALUES = ("normal", "ties", "ties", "tiny", "large", "normal", "ties")
MOST_ELEMENTS = 6000
LARGEST_VALUE = 1e5


class RandomModel(Writer):
    """`runs` holds, for each ordinary feed on which the model runs, the inputs that were fed and every tensor."""

    def __init__(self, seed):
        super().__init__(seed)
        choices = (*AXES, *AXES, 1, 2, 4) if seed % 5 else (1, 1, 2, 3, 4, 6)
        self.inputs = {Name(f"x{n}"): [self.pick(*choices) for _ in range(self.pick(1, 2, 2, 3, 3))] for n in range(2)}
        typical = {axis: self.pick(2, 3, 4, 6) for axis in AXES}
        varied = [{axis: self.pick(1, 1, 2, 3, 5, 8, 13, size) for axis, size in typical.items()} for _ in range(5)]
        self.runs = list(map(self.feed, [typical, typical, *varied], ORDINARY_VALUES))
        self.shapes = {name: self.runs[0][name].shape for name in self.inputs}
        wanted = len(self.shapes) + self.pick(2, 3, 4, 5)
        for _ in range(20):
            if len(self.shapes) < wanted:
                self._grow()
        self.stale = set()
        self.proto = self._finished()

    def feed(self, sizes, values):
        feed = {"k": self.numbers.integers(0, 4, [1])}
        for name, dims in self.inputs.items():
            shape = [sizes.get(dim, dim) for dim in dims]
            array = self.numbers.integers(-6, 7, shape) / 2 if values == "ties" else self.numbers.normal(size=shape)
            feed[name] = (array * {"tiny": 1e-3, "large": 30}.get(values, 1)).astype(np.float32)
        return feed

    def _grow(self):
        saved = list(self.nodes), dict(self.shapes), list(self.functions), dict(self.defaults)
        try:
            x = self.tensor()
            result = self.pick(*RECIPES)(self, x, self.shapes[x])
            nodes = _needed(self.nodes[len(saved[0]) :], result)
            runs = self._runs_with(nodes, result)
        except (NotApplicable, *REFUSALS):
            runs = []
        if len(runs) < max(3, len(self.runs) - 2):
            self.nodes, self.shapes, self.functions, self.defaults = saved
        else:
            self.nodes = saved[0] + (self.nodes[len(saved[0]) :] if self.chance(0.05) else nodes)
            self.runs, self.shapes = runs, saved[1] | {result: runs[0][result].shape}

    def _runs_with(self, nodes, result):
        """Run the new nodes alone, on the tensors that each feed gave so far."""
        read = _read(nodes)
        fed = [name for name in (*self.runs[0], *self.defaults) if name in read]
        sample = self.defaults | self.runs[0]
        inputs = [_declared(name, sample[name], None) for name in dict.fromkeys(fed)]
        made = [name for node in nodes if not node.op_type.startswith(_MAKE_SEQUENCES) for name in node.output]
        if result not in made:
            raise NotApplicable
        session = open_session(self._model(nodes, inputs, [onnx.ValueInfoProto(name=name) for name in made]))
        runs = []
        for index, values in enumerate(self.runs):
            defaults = {name: self.defaults[name] for name in fed if name not in values}
            overrides = {name: self._other(array) for name, array in defaults.items() if index % 3 == 2}
            try:
                found = run(session, values | overrides)
            except REFUSALS:
                found = None
            if found is not None and _is_usable(found[result], runs[0][result] if runs else None):
                runs.append(values | overrides | found)
            elif not runs:
                break
        return runs

    def _other(self, default):
        if default.dtype.kind == "f":
            return np.asarray(default * 2)
        return np.asarray(~default if default.dtype == bool else default + (default == 1), default.dtype)

    def _model(self, nodes, inputs, outputs, annotations=()):
        read = _read(nodes)
        stored = [tensor for name, tensor in self.initializers.items() if name in read]
        graph = helper.make_graph(nodes, "g", inputs, outputs, stored, value_info=annotations)
        opsets = [helper.make_opsetid("", self.opset), *[helper.make_opsetid("local", 1)] * bool(self.functions)]
        ir_version = max(helper.find_min_ir_version_for(opsets[:1]), 8 if self.functions else 4)
        return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version, functions=self.functions)

    def _finished(self):
        made, read = [name for name in self.shapes if name not in self.inputs], _read(self.nodes)
        outputs = [name for name in made if name not in read or self.chance(0.2)]
        outputs = outputs[len(outputs) > 1 and self.chance(0.2) :]  # leaves some nodes dead
        self.defaults = {name: array for name, array in self.defaults.items() if name in read}
        inputs = [helper.make_tensor_value_info(name, FLOAT, dims) for name, dims in self.inputs.items()]
        inputs += [helper.make_tensor_value_info("k", INT64, [1])]
        inputs += [_declared(name, array, array.shape) for name, array in self.defaults.items()]
        inner = [name for name in made if name not in outputs and self.chance(0.4)]
        return self._model(self.nodes, inputs, *(list(map(self._annotation, names)) for names in (outputs, inner)))

    def _annotation(self, name):
        """Declare no sizes or, as a careless tool would, those of one run: by number, or by a name that fitted."""
        array = self.runs[0][name]
        if self.chance(0.85):
            return _declared(name, array, [None] * array.ndim)
        self.stale.add(name)
        names = {self.runs[0][x].shape[k]: dim for x, dims in self.inputs.items() for k, dim in enumerate(dims)}
        return _declared(name, array, [self.pick(size, names.get(size), names.get(size)) for size in array.shape])


_MAKE_SEQUENCES = ("SequenceConstruct", "SequenceE", "SequenceInsert", "SplitToSequence")


def _declared(name, array, dims):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims)


def _is_usable(array, first):
    if array.dtype != np.float32 or array.size > MOST_ELEMENTS or not (np.abs(array) <= LARGEST_VALUE).all():
        return False
    return 1 <= array.ndim <= 5 and array.size > 0 if first is None else array.ndim == first.ndim


def _read(nodes):
    names = set()
    for node in nodes:
        names.update(node.input, *(_read(each.g.node) for each in node.attribute if each.HasField("g")))
    return names


def _needed(nodes, result):
    """Recipes write more nodes than they choose to use."""
    wanted, kept = {result}, []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            for body in (each.g for each in node.attribute if each.HasField("g")):
                live = {name for value in body.output for n in _needed(body.node, value.name) for name in n.output}
                for index in reversed([i for i, inner in enumerate(body.node) if live.isdisjoint(inner.output)]):
                    del body.node[index]
            kept.append(node)
            wanted |= _read([node])
    return kept[::-1]
