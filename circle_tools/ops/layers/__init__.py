"""The layers of a network, and what those that sum products of `x` and `weights` share."""
