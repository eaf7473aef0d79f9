"""`sunward drill`: named checks of a running system, made as its callers would see it."""
