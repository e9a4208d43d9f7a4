"""Source code and reports made from models."""
