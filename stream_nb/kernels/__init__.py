"""How kernels are compiled and cached, and their array and vector types.

Only this folder touches the internals of numba and llvmlite.
"""
