"""One module for each kind of sender. `service.triggers.providers.contract` says what each offers."""
