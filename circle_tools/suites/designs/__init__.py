"""Classes of cases that enter the branches of optimized kernels by design."""
