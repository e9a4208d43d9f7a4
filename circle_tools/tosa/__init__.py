"""TOSA graphs: their readers, validator and evaluator, and their export to circle."""
