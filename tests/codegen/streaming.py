"""A model whose state lies in a resource variable."""

import numpy as np

import circle_tools as ct

STEPS = np.array([[1, 2, 3], [10, 20, 30], [-5, 0, 5]], np.int8)
SUMS = np.cumsum(STEPS, 0, np.int8)


def running_sum():
    g, coding = ct.GraphBuilder(), {"scale": 0.5, "zero_point": 0}
    x, handle = g.input("x", (3,), "int8", **coding), g.var_handle(shared_name="sum")
    before = g.read_variable(handle, dtype="int8", output_shape=(3,), **coding)
    total = g.add(before, x, **coding)
    g.assign_variable(handle, total)
    g.output(g.reshape(total, [3]))
    return g.build()
