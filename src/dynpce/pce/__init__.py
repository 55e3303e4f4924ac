"""Polynomials, bases, solvers and expansions."""
