# Makes a language model into a prefill and a decode model of static shapes, each in two parts, over one copy of the weights.
#
#   onnxmill run examples/language-model-parts.yaml llm.onnx -o out/llm.onnx
#
# Beside out/llm.onnx come llm.prefill.onnx, llm.prefill.part1.onnx, llm.prefill.part2.onnx, and the same for decode.
steps:
  # Exporters name the axes in many ways. These names serve both variants.
  - type: rename_axes
    axes:
      input_ids: {0: batch, 1: seq}
      attention_mask: {1: total}
      "past*": {2: past}
    merge: true

variants:
  # A prompt of 16 tokens, and an empty cache.
  prefill:
    - type: fix_axes
      sizes: {batch: 1, seq: 16, past: 0, total: 16}
    - type: simplify
    - type: split
      parts: 2

  # One more token. Each layer's cache stays in the part that holds the layer.
  decode:
    - type: fix_axes
      sizes: {batch: 1, seq: 1, past: 16, total: 17}
    - type: simplify
    - type: split
      parts: 2

# Only weights that lie beside a model can be shared.
save: {weights: external}
