# The second half of the encoder that split-encoder-front.yaml cuts.
#
#   onnxmill run examples/split-encoder-back.yaml minilm.onnx -o back.onnx
steps:
  - type: rename_axes
    axes: {input_ids: {0: batch, 1: tokens}}

  # Every layer reads the mask, so it is an input of both halves. Leave it out, and the error says that it is needed.
  # With no `outputs`, the part ends where the model did.
  - type: extract
    inputs: [/encoder/layer.2/output/LayerNorm/Add_1_output_0, attention_mask]

  - type: rename_tensors
    names: {/encoder/layer.2/output/LayerNorm/Add_1_output_0: hidden}
