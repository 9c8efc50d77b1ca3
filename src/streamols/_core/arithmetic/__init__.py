"""Vectors and double-double numbers."""
