"""Inputs, the surrogate interface, blocked evaluation and cross-validation."""
