"""Operators that walk along axes: reductions, scans, segments and searches."""
