"""One module for each deployed function. Lambda calls its `handler`."""
