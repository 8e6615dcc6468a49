"""Static fits, priors, the Poisson table and residuals."""
