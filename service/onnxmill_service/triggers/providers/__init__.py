"""One module for each kind of sender. `onnxmill_service.triggers.providers.contract` says what each offers."""
