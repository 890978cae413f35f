# The first half of a six-layer BERT encoder (all-MiniLM-L6-v2), for running the halves on two devices.
# split-encoder-back.yaml makes the second half, which takes this one's output.
#
#   onnxmill inspect minilm.onnx --search layer.2/output
#   onnxmill run examples/split-encoder-front.yaml minilm.onnx -o front.onnx
steps:
  - type: rename_axes
    axes: {input_ids: {0: batch, 1: tokens}}

  # With no `inputs`, the part keeps those of the model's inputs that it needs.
  - type: extract
    outputs: [/encoder/layer.2/output/LayerNorm/Add_1_output_0]

  - type: rename_tensors
    names: {/encoder/layer.2/output/LayerNorm/Add_1_output_0: hidden}
