"""Speed and memory, as ratios to a peer in the same run: `python -m benchmarks`."""

import os

# One thread for all. This must come before numpy loads its BLAS.
for _variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ[_variable] = "1"
