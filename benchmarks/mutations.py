"""Plants faults in real models and makes exact changes to them, and counts what verification says to each.

    python -m benchmarks.mutations [--only NAME ...]

A fault counts if, on the zoo's own inputs, it moves a tensor beyond the documented tolerance or stops the model.
A latent fault counts if it leaves a tensor alone on those inputs, and moves it on others (see `latent_faults.py`).
That is decided here, with plain onnxruntime. The peer is the usual check: the outputs alone, by `numpy.allclose`.
"""

import argparse
import itertools
import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

import onnxmill
from benchmarks import latent_faults
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.graph.constants import stored_constant
from onnxmill.graph.walk import all_nodes
from onnxmill.verify.history import History
from onnxmill.verify.verifier import verify
from tests.support.models import run_model
from tests.support.zoo import TINY, zoo_feeds, zoo_path

FAULTS = dict.fromkeys([*TINY, "ppocr_cls", "silero_vad"], 25) | {
    "light_squeezenet": 5,
    "light_shufflenet": 5,
    "minilm": 10,
    "minilm_q8": 10,
    "piper": 3,
    "kokoro": 1,
    "kokoro_q8": 1,
}
LATENT_FAULTS = dict.fromkeys([*TINY, "ppocr_cls"], 15) | {"minilm": 6}
SLOW = ("piper", "kokoro", "kokoro_q8")
WATCHED_VALUES = 700
RTOL = 1e-4
PEER_TOLERANCE = {"rtol": 1e-3, "atol": 1e-4}
EXACT_RULES = [
    ("Relu(x)", "Max(x, 0)"),
    ("Tanh(x)", "Sub(Mul(Sigmoid(Add(x, x)), 2), 1)"),
    ("Sigmoid(x)", "Reciprocal(Add(Exp(Neg(x)), 1))"),
    ("Add(x, y)", "Sub(x, Neg(y))"),
    ("Div(x, y)", "Mul(x, Reciprocal(y))"),
    ("Sqrt(x)", "Pow(x, 0.5)"),
]


def swap_operands(node, model, chance):
    if node.op_type not in ("Sub", "Div", "Concat", "Less", "Greater", "Where") or len(node.inputs) < 2:
        return False
    last = len(node.inputs) - 1
    one, other = node.inputs[-2:]
    node.replace_input_with(last - 1, other)
    node.replace_input_with(last, one)
    return one is not other


def wrong_axis(node, model, chance):
    attributes = node.attributes
    if node.op_type == "Transpose" and len(perm := list(attributes.get_ints("perm", []))) > 2:
        attributes["perm"] = ir.AttrInt64s("perm", [*perm[:-2], perm[-1], perm[-2]])
    elif node.op_type in ("Softmax", "LayerNormalization", "Concat", "Gather"):
        attributes["axis"] = ir.AttrInt64("axis", 1 if attributes.get_int("axis", -1) != 1 else 0)
    elif node.op_type == "ReduceMean" and "axes" in attributes:
        attributes["axes"] = ir.AttrInt64s("axes", [1])
    else:
        return False
    return True


def wrong_epsilon(node, model, chance):
    if node.op_type.endswith("Normalization"):
        node.attributes["epsilon"] = ir.AttrFloat32("epsilon", chance.choice([1e-4, 1e-3, 1e-2]))
        return True
    for index, tensor in float_constants(node, model):
        if node.op_type == "Add" and tensor.size == 1 and 0 < tensor.numpy().item() < 1e-4:
            return put(node, index, np.full_like(tensor.numpy(), chance.choice([1e-4, 1e-3, 1e-2])))
    return False


def drop_bias(node, model, chance):
    if node.op_type in ("Conv", "ConvTranspose", "Gemm", "LayerNormalization") and len(node.inputs) == 3:
        node.resize_inputs(2)
        return True
    for index, tensor in float_constants(node, model):
        if node.op_type == "Add" and tensor.size > 1:
            return put(node, index, np.zeros_like(tensor.numpy()))
    return False


def change_weight(node, model, chance):
    """Move one element, in a copy under a new name, so that only running the model can tell."""
    for index, tensor in float_constants(node, model):
        if tensor.size > 1:
            weights = tensor.numpy().copy()
            weights.flat[chance.randrange(weights.size)] += chance.choice([0.01, 0.1, 1]) * (weights.std() or 1)
            return put(node, index, weights)
    return False


def float_constants(node, model):
    tensors = [None if value is None else stored_constant(value, model) for value in node.inputs]
    return [(index, t) for index, t in enumerate(tensors) if t is not None and t.dtype == ir.DataType.FLOAT]


def put(node, index, array):
    constant = ir.node("Constant", [], {"value": ir.tensor(array)}, outputs=[ir.Value(name="planted")])
    node.graph.insert_before(node, constant)
    node.replace_input_with(index, constant.outputs[0])
    return True


KINDS = [swap_operands, wrong_axis, wrong_epsilon, drop_bias, change_weight]


def plant(source, result, number):
    """Save a faulty copy. The history is that of a step which marks nothing that it touches."""
    model, chance = onnxmill.load(source), random.Random(number)
    history, nodes = History(model, VerifyOptions()), list(all_nodes(model))
    chance.shuffle(nodes)
    kinds = (KINDS[(number + shift) % len(KINDS)] for shift in range(len(KINDS)))
    kind, node = next((kind, node) for kind in kinds for node in nodes if kind(node, model, chance))
    history.record(model, "simplify", onnxmill.Claim())
    history.finish()
    onnxmill.save(model, result)
    return kind.__name__, node.outputs[0].name, history


def observe(path, first, feed):
    """Return the outputs, and those with the main graph's values from the faulty node on."""
    model = onnx.load(path)
    outputs = [value.name for value in model.graph.output]
    names = [node.output[0] for node in model.graph.node if node.op_type not in ("Constant", "ConstantOfShape")]
    watched = names[names.index(first) :][:WATCHED_VALUES] if first in names else []
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in watched if name not in outputs)
    for node in model.graph.node:
        if node.op_type.startswith("Random"):
            node.attribute.append(onnx.helper.make_attribute("seed", 1.0))
    values = run_model(model, feed)
    return values[: len(outputs)], values


def is_close(got, want, **tolerance):
    if got.shape != want.shape or want.dtype.kind != "f":
        return np.array_equal(got, want)
    data = want[np.abs(want) < 9e3].astype(np.float64)
    documented = {"rtol": RTOL, "atol": RTOL * np.sqrt(np.mean(data**2)) if data.size else 0}
    return np.allclose(got, want, equal_nan=True, **(tolerance or documented))


def effect(source, result, first, feed):
    """Say whether the fault moves any tensor, and whether the peer would notice it."""
    want_outputs, want = observe(source, first, feed)
    try:
        got_outputs, got = observe(result, first, feed)
    except Exception:  # onnxruntime's errors share no base
        return True, True
    noticed = not all(is_close(*pair, **PEER_TOLERANCE) for pair in zip(got_outputs, want_outputs, strict=True))
    return not all(map(is_close, got, want)), noticed


def try_faults(name, folder, tally):
    source, result = zoo_path(name), folder / "faulty.onnx"
    for number in range(FAULTS[name]):
        kind, tensor, history = plant(source, result, number)
        moves, noticed = effect(source, result, tensor, zoo_feeds(name)[0])
        level = verdict(source, result, history)
        caught = level == "verification_failed"
        tally.update(
            planted=1, moving=moves, caught=moves and caught, peer=moves and noticed, quiet=caught and not moves
        )
        if moves and not caught:
            print(f"    missed: {kind} at {tensor!r} (fault {number}) ends as {level}")


def watch(path, names, feed):
    model = onnx.load(path)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return dict(zip(names, run_model(model, feed), strict=True))


def plant_latent(source, result, number, plain, others):
    """Save a faulty copy, and return the fault's kind, its tensor, its witness's number and the history."""
    model, chance = onnxmill.load(source), random.Random(number)
    history = History(model, VerifyOptions())
    values = [node.outputs[0] for node in model.graph if node.outputs[0].name in plain]
    chance.shuffle(values)
    kinds = (
        latent_faults.KINDS[(number + shift) % len(latent_faults.KINDS)] for shift in range(len(latent_faults.KINDS))
    )
    for kind, value, (witness, other) in itertools.product(kinds, values, enumerate(others)):
        name = value.name
        if plain[name].ndim == other[name].ndim and (text := kind(plain[name], other[name], chance)):
            latent_faults.insert_after(value, text)
            history.record(model, "simplify", onnxmill.Claim())
            history.finish()
            onnxmill.save(model, result)
            return kind.__name__, name, witness, history
    raise SystemExit(f"No latent fault fits {source}.")


def try_latent_faults(name, folder, tally):
    source, result, feeds = zoo_path(name), folder / "faulty.onnx", zoo_feeds(name)
    names = [node.output[0] for node in onnx.load(source).graph.node if node.op_type != "Constant"]
    seen = watch(source, names, feeds[0])
    plain = {key: value for key, value in seen.items() if value.dtype == np.float32 and value.ndim and value.size}
    witnesses = latent_faults.witnesses(feeds)
    others = [watch(source, list(plain), feed) for feed in witnesses]
    for number in range(LATENT_FAULTS[name]):
        kind, tensor, witness, history = plant_latent(source, result, number, plain, others)
        is_hidden = np.array_equal(watch(result, [tensor], feeds[0])[tensor], plain[tensor])
        try:
            is_shown = not is_close(watch(result, [tensor], witnesses[witness])[tensor], others[witness][tensor])
        except Exception:  # onnxruntime's errors share no base
            is_shown = True
        if is_hidden and is_shown:
            level = verdict(source, result, history)
            tally.update(latent=1, latent_caught=level == "verification_failed")
            if level != "verification_failed":
                print(f"    missed: {kind} at {tensor!r} (latent fault {number}) ends as {level}")


def verdict(source, result, history):
    try:
        return verify(source, result, VerifyOptions(), history).level
    except onnxmill.Error as error:
        return error.code


def exact_steps(name):
    rules = [
        {"name": match.partition("(")[0], "match": match, "where": 'dtype(x) == "float32"', "replace": replace}
        for match, replace in EXACT_RULES
    ]
    if name in SLOW:
        return [{"type": "rewrite", "rules": rules[:2]}]
    conversions = [{"type": "convert_opset", "opset": opset} for opset in (14, 21)]
    return [*({"type": "rewrite", "rules": [rule]} for rule in rules), *conversions, {"type": "simplify"}]


def try_exact_changes(name, folder, tally):
    source, result = zoo_path(name), folder / "exact.onnx"
    for step in exact_steps(name):
        if not onnxmill.run({"steps": [step], "verify": {"level": "none"}}, source, result).steps[0].changed:
            continue
        try:
            level = onnxmill.run({"steps": [step]}, source, result).verification.level
        except onnxmill.Error as error:
            level = "refused"
            print(f"    refused: {error}")
        tally.update(["exact", level])


SUMMARY = (
    "{planted:d} faults, {moving:d} move a tensor: {caught:d} caught, {peer:d} by outputs alone; "
    "{quiet:d} others caught. {latent:d} latent faults: {latent_caught:d} caught. "
    "{exact} exact changes: {refused} refused, {numeric} numeric, {regional} regional, {structure} structure"
)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=FAULTS, metavar="NAME")
    total = Counter()
    for name in parser.parse_args().only or FAULTS:
        tally = Counter()
        with tempfile.TemporaryDirectory() as folder:
            try_faults(name, Path(folder), tally)
            if name in LATENT_FAULTS:
                try_latent_faults(name, Path(folder), tally)
            try_exact_changes(name, Path(folder), tally)
        print(f"{name:18}{SUMMARY.format_map(tally)}", flush=True)
        total.update(tally)
    print(SUMMARY.format_map(total))
    caught, faults = total["caught"] + total["latent_caught"], total["moving"] + total["latent"]
    raise SystemExit(caught < 0.99 * faults or total["refused"] > 0)


if __name__ == "__main__":
    main()
