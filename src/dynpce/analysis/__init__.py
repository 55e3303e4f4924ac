"""Statistics of any surrogate."""
