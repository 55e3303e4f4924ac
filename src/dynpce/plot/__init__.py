"""Pictures. Each function draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from dynpce.plot.curves import band, comparison, error_curve, parity, runs
from dynpce.plot.spectra import mse_curves, natural_frequencies
from dynpce.plot.warping import aligned_runs, similarity

__all__ = [
    "aligned_runs",
    "band",
    "comparison",
    "error_curve",
    "mse_curves",
    "natural_frequencies",
    "parity",
    "runs",
    "similarity",
]
