"""Models with inputs and expected outputs, and the files that hold tensors."""
