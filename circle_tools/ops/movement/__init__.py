"""Operators that move, pick or repeat values without changing them."""
