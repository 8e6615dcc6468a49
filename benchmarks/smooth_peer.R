# mgcv's curves for a Poisson table of count, log_exposure and x, at the given points, as differences from x = 0.
# Usage: Rscript smooth_peer.R table.csv points.csv knots.csv out.csv
paths <- commandArgs(trailingOnly = TRUE)
table <- read.csv(paths[1])
points <- read.csv(paths[2])$x
knots <- read.csv(paths[3])$x

curve <- function(fit) {
  design <- predict(fit, data.frame(x = c(0, points), log_exposure = 0), type = "lpmatrix")
  design <- sweep(design[-1, ], 2, design[1, ])
  list(estimate = drop(design %*% coef(fit)), std_error = sqrt(rowSums(design %*% fit$Vc * design)), df = sum(fit$edf) - 1)
}
same_knots <- mgcv::gam(count ~ s(x, bs = "cr", k = length(knots)) + offset(log_exposure), poisson, table,
                        knots = list(x = knots), method = "REML")
usual <- mgcv::gam(count ~ s(x) + offset(log_exposure), poisson, table, method = "REML")
write.csv(data.frame(x = points, same_knots = curve(same_knots), usual = curve(usual)), paths[4], row.names = FALSE)
