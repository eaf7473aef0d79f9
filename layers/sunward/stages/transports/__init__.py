"""The last stages, which use the network. Only the remote one ever repeats a request."""
