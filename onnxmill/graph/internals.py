"""Every read of onnx-ir's private attributes. The upper bound on its version is for their sake."""

import onnx_ir as ir


def use_count(value: ir.Value) -> int:
    """`uses()` copies them all, which is quadratic for a constant that thousands of nodes let go one by one."""
    return len(value._uses)


def has_meta(owner: ir.Node | ir.Value) -> bool:
    """Reading `meta` would give each owner that has no store one of its own, and most have none."""
    return bool(owner._metadata)
