"""The commands that edit a model's interface or metadata, join two models, or split one."""

from pathlib import Path
from typing import Annotated, Any

import typer

from onnxmill.core.errors import InvalidPipeline
from onnxmill.pipeline.text import parse_document
from onnxmill_cli.parameters import AsJson, Model, Output, at_most_one, pairs, refuse_uri
from onnxmill_cli.pipelines import run_pipeline
from onnxmill_cli.steps import PANEL, Verify, Weights, need_one, pipeline_of, split_commas

app = typer.Typer()


def _repeated(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{description} Repeat for more.")


def _by_tensor(**settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Turn each flag's values by tensor into each tensor's values by option."""
    edits: dict[str, dict[str, Any]] = {}
    for option, values in settings.items():
        for tensor, value in values.items():
            edits.setdefault(tensor, {})[option] = value
    return edits


def _numbers(items: list[str] | None, flag: str) -> dict[str, list[str]]:
    return {name: split_commas([text.strip("[]")]) for name, text in pairs(items, flag, "image=124,116,104").items()}


def _literal(text: str) -> object:
    try:
        return parse_document(text)
    except InvalidPipeline:
        raise typer.BadParameter(f"{text!r} is no number, boolean, string or list.", param_hint="--freeze") from None


@app.command(rich_help_panel=PANEL, epilog="Example: onnxmill edit-inputs in.onnx --dtype '*_ids=int32' -o out.onnx")
def edit_inputs(
    model: Model,
    output: Output,
    dtype: Annotated[list[str] | None, _repeated("INPUT=TYPE", "A new element type.")] = None,
    layout: Annotated[list[str] | None, _repeated("INPUT=LAYOUT", "A new layout, such as NHWC.")] = None,
    model_layout: Annotated[list[str] | None, _repeated("INPUT=LAYOUT", "The layout that it has now.")] = None,
    reverse_channels: Annotated[list[str] | None, _repeated("INPUT", "Take BGR for RGB.")] = None,
    mean: Annotated[list[str] | None, _repeated("INPUT=A,B,C", "Subtract these inside the model.")] = None,
    std: Annotated[list[str] | None, _repeated("INPUT=A,B,C", "Then divide by these.")] = None,
    freeze: Annotated[list[str] | None, _repeated("INPUT=VALUE", "Pin it to a value, or to its `default`.")] = None,
    verify: Verify = "auto",
    weights: Weights = "keep",
    as_json: AsJson = False,
) -> None:
    """Change the type, layout or scale of inputs, or freeze them."""
    inputs = _by_tensor(
        dtype=pairs(dtype, "--dtype", "input_ids=int32"),
        layout=pairs(layout, "--layout", "image=NHWC"),
        model_layout=pairs(model_layout, "--model-layout", "image=NCHW"),
        reverse_channels=dict.fromkeys(reverse_channels or (), True),
        mean=_numbers(mean, "--mean"),
        std=_numbers(std, "--std"),
        freeze={name: _literal(text) for name, text in pairs(freeze, "--freeze", "sr=16000").items()},
    )
    need_one({"--dtype, --layout, --reverse-channels, --mean, --std": inputs, "--freeze": freeze})
    run_pipeline(pipeline_of([{"type": "edit_inputs", "inputs": inputs}], verify, weights), model, output, as_json)


@app.command(rich_help_panel=PANEL, epilog="Example: onnxmill edit-outputs in.onnx --add features -o out.onnx")
def edit_outputs(
    model: Model,
    output: Output,
    add: Annotated[list[str] | None, _repeated("A,B", "Inner values to expose.")] = None,
    append: Annotated[list[str] | None, _repeated("NAME=FORMULA", "An output, as 'p=Softmax(logits)'.")] = None,
    drop: Annotated[list[str] | None, _repeated("A,B", "Outputs to remove.")] = None,
    dtype: Annotated[list[str] | None, _repeated("OUTPUT=TYPE", "A new element type.")] = None,
    layout: Annotated[list[str] | None, _repeated("OUTPUT=LAYOUT", "A new layout, such as NHWC.")] = None,
    model_layout: Annotated[list[str] | None, _repeated("OUTPUT=LAYOUT", "The layout that it has now.")] = None,
    verify: Verify = "auto",
    weights: Weights = "keep",
    as_json: AsJson = False,
) -> None:
    """Add, append, drop, retype or transpose outputs."""
    need_one({"--add": add, "--append": append, "--drop": drop, "--dtype": dtype, "--layout": layout})
    step = {
        "type": "edit_outputs",
        "add": split_commas(add or []),
        "append": pairs(append, "--append", "p=Softmax(logits)"),
        "drop": split_commas(drop or []),
        "outputs": _by_tensor(
            dtype=pairs(dtype, "--dtype", "heatmap=float16"),
            layout=pairs(layout, "--layout", "heatmap=NHWC"),
            model_layout=pairs(model_layout, "--model-layout", "heatmap=NCHW"),
        ),
    }
    run_pipeline(pipeline_of([step], verify, weights), model, output, as_json)


@app.command(rich_help_panel=PANEL, epilog="Example: onnxmill set-metadata in.onnx --set pooling=mean -o out.onnx")
def set_metadata(
    model: Model,
    output: Output,
    entries: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a key. Repeat for more.")
    ] = None,
    remove: Annotated[list[str] | None, _repeated("KEY", "Remove a key.")] = None,
    doc_string: Annotated[str | None, typer.Option(metavar="TEXT", help="What the model is.")] = None,
    producer_name: Annotated[str | None, typer.Option(metavar="TEXT", help="Who made it.")] = None,
    producer_version: Annotated[str | None, typer.Option(metavar="TEXT", help="The producer's version.")] = None,
    model_version: Annotated[int | None, typer.Option(metavar="N", help="The model's own version.")] = None,
    verify: Verify = "auto",
    weights: Weights = "keep",
    as_json: AsJson = False,
) -> None:
    """Set or remove metadata."""
    step = {
        "type": "set_metadata",
        "metadata": dict.fromkeys(remove or ()) | pairs(entries, "--set", "pooling=mean"),
        "doc_string": doc_string,
        "producer_name": producer_name,
        "producer_version": producer_version,
        "model_version": model_version,
    }
    run_pipeline(pipeline_of([step], verify, weights), model, output, as_json)


@app.command(
    rich_help_panel=PANEL, epilog="Example: onnxmill merge body.onnx head.onnx --connect x=features -o out.onnx"
)
def merge(
    model: Model,
    second: Annotated[Path, typer.Argument(metavar="SECOND", callback=refuse_uri, help="The model to join to it.")],
    output: Output,
    connect: Annotated[list[str] | None, _repeated("INPUT=OUTPUT", "Feed an input from the other model.")] = None,
    position: Annotated[
        str | None, typer.Option(metavar="WHERE", help="before, after or beside. By default the names tell.")
    ] = None,
    prefix: Annotated[str | None, typer.Option(metavar="TEXT", help="For the second's names that are taken.")] = None,
    opset: Annotated[int | None, typer.Option(min=1, metavar="N", help="By default, the higher of the two.")] = None,
    verify: Verify = "auto",
    weights: Weights = "keep",
    as_json: AsJson = False,
) -> None:
    """Join a second model before, after or beside the first."""
    step = {"type": "merge", "model": second, "connect": pairs(connect, "--connect", "x=features")}
    step |= {"position": position, "prefix": prefix, "opset": opset}
    run_pipeline(pipeline_of([step], verify, weights), model, output, as_json)


@app.command(rich_help_panel=PANEL, epilog="Example: onnxmill split in.onnx --parts 2 -o out.onnx")
def split(
    model: Model,
    output: Output,
    parts: Annotated[int | None, typer.Option(metavar="N", help="So many parts, of like size.")] = None,
    at: Annotated[list[str] | None, _repeated("A,B", "The tensors at which a part ends.")] = None,
    max_bytes: Annotated[str | None, typer.Option(metavar="SIZE", help="The most that a part takes, as 2GB.")] = None,
    verify: Verify = "auto",
    weights: Weights = "keep",
    as_json: AsJson = False,
) -> None:
    """Cut into parts that run one after the other, as out.part1.onnx and so on."""
    given: dict[str, object] = {"--parts": parts is not None, "--at": at, "--max-bytes": max_bytes}
    need_one(given)
    at_most_one(given)
    cuts = [split_commas([cut]) for cut in at] if at else None
    step = {"type": "split", "parts": parts, "at": cuts, "max_bytes": max_bytes}
    run_pipeline(pipeline_of([step], verify, weights), model, output, as_json)
