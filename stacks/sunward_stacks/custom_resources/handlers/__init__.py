"""Deployed alone, without the layer: import only boto3, the standard library and each other."""
