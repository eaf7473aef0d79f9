"""`sunward reconcile`: which writes a failover lost."""
