"""From evidence to estimates: Newton's method, robust errors, priors, random effects and residuals."""
