"""The default solver: Bayesian ridge regression with a learned, structured prior."""
