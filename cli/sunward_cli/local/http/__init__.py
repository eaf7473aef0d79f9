"""Plain HTTP on loopback."""
