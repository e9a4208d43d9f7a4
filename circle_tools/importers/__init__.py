"""Test vectors and models from the field's formats. A format is told by content, not by name."""
