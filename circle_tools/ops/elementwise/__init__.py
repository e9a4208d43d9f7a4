"""Operators that work on each value, or each pair of values, by itself."""
