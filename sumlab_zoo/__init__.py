"""Systems beyond the two headline models, reached by name through `sumlab.load`."""
