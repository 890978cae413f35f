"""The example that `onnxmill up --demo` sends through the service."""
