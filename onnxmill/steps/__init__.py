"""One module for each step of a pipeline. `onnxmill.steps.contract` says what each offers."""
