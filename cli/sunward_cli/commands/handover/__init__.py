"""`sunward handover`. The regions make every decision: the command asks and polls."""
