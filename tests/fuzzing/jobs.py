"""Draws the steps to put a random model through."""

from tests.fuzzing.graphs import AXES

OLDEST_OPSET, NEWEST_OPSET = 9, 24


def draw_jobs(model):
    """Return lists of steps: each kind of step once, and some chains."""
    kinds = [simplify, convert_up, convert_down, rewrite, infer_shapes, fix_axes, free_axes, extract]
    jobs = [[kind(model)] for kind in kinds]
    jobs.append([model.pick(rename_axes, rename_tensors)(model)])
    jobs.append([fix_axes(model), model.pick(simplify, simplify, convert_down)(model)])
    jobs.append([model.pick(*kinds)(model), model.pick(simplify, rewrite, infer_shapes, convert_down)(model)])
    return [steps for steps in jobs if None not in steps]


def simplify(model):
    return {"type": "simplify"}


def convert_up(model):
    if model.opset >= NEWEST_OPSET:
        return None
    return {"type": "convert_opset", "opset": model.random.randint(model.opset + 1, NEWEST_OPSET)}


def convert_down(model):
    if model.opset <= OLDEST_OPSET:
        return None
    return {"type": "convert_opset", "opset": model.random.randint(OLDEST_OPSET, model.opset - 1)}


def rewrite(model):
    return {"type": "rewrite", "packs": model.random.sample(["cleanup", "layout", "fuse"], model.pick(2, 3, 3))}


def infer_shapes(model):
    return {"type": "infer_shapes", "policy": model.pick("refine", "refine", "override")}


def _dynamic_axes(model):
    return [axis for axis in AXES if any(axis in dims for dims in model.inputs.values())]


def fix_axes(model):
    values, names = model.pick(*model.runs), _dynamic_axes(model)
    sizes = {dim: n for x, dims in model.inputs.items() for dim, n in zip(dims, values[x].shape, strict=True)}
    if not names:
        return None
    chosen = model.random.sample(names, model.random.randint(1, len(names)))
    return {"type": "fix_axes", "sizes": {name: sizes[name] for name in chosen}}


def free_axes(model):
    static = [(x, k, dim) for x, dims in model.inputs.items() for k, dim in enumerate(dims) if isinstance(dim, int)]
    if not static:
        return None
    size, axes = (first := model.pick(*static))[2], {}
    for x, position, _ in [first, *(place for place in static if place[2] == size and model.chance(0.5))]:
        axes.setdefault(str(x), {})[position] = "free"
    return {"type": "free_axes", "axes": axes}


def extract(model):
    made = [name for node in model.proto.graph.node for name in node.output if name in model.runs[0]]
    step = {"type": "extract", "outputs": list(dict.fromkeys(model.pick(*made[len(made) // 2 :]) for _ in range(2)))}
    inner = [str(name) for name in model.shapes if name in made and name not in step["outputs"]]
    if inner and model.chance(0.5):
        step["inputs"] = [model.pick(*inner), *map(str, model.inputs), "k"]
    return step


def rename_axes(model):
    names = _dynamic_axes(model)
    new = model.pick([*names[1:], *names[:1]], [f"new_{name}" for name in names])
    return {"type": "rename_axes", "names": dict(zip(names, new, strict=True))} if names else None


def rename_tensors(model):
    names = [str(name) for name in model.random.sample(list(model.shapes), 2)]
    return {"type": "rename_tensors", "names": dict(zip(names, model.pick(names[::-1], ["new", "newer"]), strict=True))}
