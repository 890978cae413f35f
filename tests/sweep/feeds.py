"""The sizes and values at which the sweep holds a result against its source."""

import numpy as np

LARGEST_SIZE = 70
ORDINARY = ("normal", "tiny", "large", "mixed", "ties", "neighbours")
NOT_FINITE = ("nan", "infinite")


def axis_names(model):
    shapes = (value.shape for value in model.graph.inputs)
    words = (word for shape in shapes for size in shape if not isinstance(size, int) for word in _words(size.value))
    return sorted(set(words))


def _words(formula):
    return compile(formula, "size", "eval").co_names


def size_plans(names, random, share):
    """Yield sizes by name: all alike, and then each axis in turn from 0 to 70 while the others are small."""
    for size in (3, 1, 2, 0):
        yield dict.fromkeys(names, size)
    for name in names:
        for size in range(LARGEST_SIZE + 1):
            if size < 8 or random.random() < share:
                yield {other: int(random.integers(1, 7)) for other in names} | {name: size}


def shape_at(value, sizes):
    return [size if isinstance(size, int) else eval(size.value, {}, sizes) for size in value.shape]


def draw(value, sizes, kind, random, *, given=None, constants=()):
    """Fill an input. `given` is its contents, or bounds such as "-m..m-1", or "mask" for one padded on either side."""
    shape, dtype = shape_at(value, sizes), value.dtype.numpy()
    if given == "mask":
        return _mask(shape, dtype, random)
    if isinstance(given, str):
        low, high = (np.array(eval(bound, {}, sizes)) for bound in given.split(".."))
        high = np.maximum(low, high)
        numbers = random.integers(low, high + 1, shape) if low.dtype.kind == "i" else random.uniform(low, high, shape)
        return np.array(numbers, dtype)
    if given is not None:
        return np.array(given, dtype)
    if dtype.kind == "b":
        return np.array(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        return _integers(shape, dtype, kind, random)
    return _floats(shape, dtype, kind, random, constants)


def _mask(shape, dtype, random):
    cuts = random.integers(0, max(shape[-1], 1), [*shape[:-1], 1])
    shown = np.arange(shape[-1]) >= cuts
    shown = shown if random.random() < 0.5 else shown[..., ::-1]
    if dtype.kind == "b":
        return shown.copy()
    return np.where(shown, 0, random.choice([np.finfo(dtype).min, -np.inf, -1e4])).astype(dtype)


def _integers(shape, dtype, kind, random):
    limits = np.iinfo(dtype)
    if kind == "neighbours":
        return np.array(random.choice(np.array([limits.min, limits.min + 1, 0, 1, limits.max], dtype), shape))
    reach = {"large": limits.max, "mixed": 10_000, "ties": 2}.get(kind, 20)
    return np.array(random.integers(max(-reach, limits.min), min(reach, limits.max), shape, dtype, endpoint=True))


def _floats(shape, dtype, kind, random, constants):
    numbers = np.array(random.normal(size=shape))
    match kind:
        case "tiny":
            numbers *= 1e-3 if dtype == np.float16 else 1e-8
        case "large":
            numbers *= 1e4
        case "mixed":
            numbers *= 10.0 ** random.integers(-8, 5, shape)
        case "ties":
            numbers = np.round(numbers * 3) / 2
        case "neighbours":
            centres = np.array(random.choice([0, 0.5, 1, *constants], shape) * random.choice([-1, 1], shape), dtype)
            return np.array(np.nextafter(centres, (centres + random.integers(-1, 2, shape)).astype(dtype)))
        case "nan" | "infinite":
            special = np.nan if kind == "nan" else np.copysign(np.inf, numbers)
            numbers = np.where(random.random(shape) < 1.5 / max(numbers.size, 3) ** 0.7, special, numbers)
    return np.array(np.clip(numbers, -6e4, 6e4) if kind in ORDINARY else numbers, dtype)
