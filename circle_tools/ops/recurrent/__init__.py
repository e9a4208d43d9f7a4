"""Layers that carry state from one time step to the next."""

from circle_tools.ops.recurrent import gru, lstm, rnn, svdf  # noqa: F401
