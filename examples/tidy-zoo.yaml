# Brings a zoo of models from many exporters to one standard. Nothing here depends on a particular model.
#
#   onnxmill batch examples/tidy-zoo.yaml s3://zoo/ --destination s3://tidy/ --copy 'tokenizer*' --dry-run
#   onnxmill batch examples/tidy-zoo.yaml s3://zoo/ --destination s3://tidy/ --copy 'tokenizer*'
#
# A model that cannot be done fails alone, and a second run does only what is new.
steps:
  # A model inside the range is left at its opset. Any other goes to the nearer end.
  - type: convert_opset
    opset: {min: 17, max: 21}

  # The same names for the same axes. Most models lack most of these, which is no error here.
  - type: rename_axes
    names: {batch_size: batch, sequence_length: tokens}
    missing: ignore

  - type: simplify

  - type: infer_shapes
