"""`sunward handover`. The regions decide everything: this only asks and watches."""
