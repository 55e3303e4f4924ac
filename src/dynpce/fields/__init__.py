"""Shared parts of surrogates whose outputs are curves."""
