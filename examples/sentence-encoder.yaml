# Makes a BERT-like encoder give one unit vector for each sentence, in three precisions.
#
#   onnxmill run examples/sentence-encoder.yaml minilm.onnx -o out/encoder.onnx
#
# out/encoder.onnx stays float32. Beside it come encoder.float16.onnx and encoder.int8.onnx.
steps:
  # Pooling moves into the model. Padding is masked out, and the sum has the same direction as the mean.
  - type: edit_outputs
    append:
      embedding: >
        LpNormalization(
          ReduceSum(Mul(last_hidden_state, Unsqueeze(Cast(attention_mask, to="float32"), axes=[2])), axes=[1], keepdims=0),
          axis=-1)
    drop: ["*"]

  # JavaScript and many mobile runtimes prefer int32. One sentence has only one token type.
  - type: edit_inputs
    inputs:
      "*": {dtype: int32}
      token_type_ids: {freeze: 0}

  - type: simplify

  - type: set_metadata
    metadata: {pooling: mean, normalized: true}

variants:
  float16:
    - type: cast
      to: float16
      budget: {cosine: 0.999}
  int8:
    - type: quantize
      mode: dynamic
      budget: {cosine: 0.98}

# The budgets are judged on made-up tokens until you give real ones, as .npz files with all three inputs:
# verify: {samples: [sentences/]}
