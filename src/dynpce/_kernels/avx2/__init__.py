"""The AVX2/FMA builds of the Cython kernels; empty on other processors."""
