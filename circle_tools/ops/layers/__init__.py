"""What the operators that sum products of `x` and `weights` have in common."""
