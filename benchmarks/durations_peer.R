# Starts and ends of undirected contacts, in remstats + remstimate or in redeem. Called by durations.py.
arguments <- commandArgs(trailingOnly = TRUE)
contacts <- read.csv(arguments[1])

with_remstats <- function() {
  # Its effects of what is going on need names that sort as their numbers do.
  named <- transform(contacts, actor1 = sprintf("a%03d", actor1), actor2 = sprintf("a%03d", actor2))
  history <- remify::remify(named, directed = FALSE, model = "tie", duration = TRUE, origin = 0)
  statistics <- remstats::remstats(
    history,
    start_effects = ~ activeDegreeDyad() + activeSharedPartners() + inertia(),
    end_effects = ~ activeDegreeDyad() + inertia(),
    psi_start = 0, psi_end = 0, first = 1
  )
  coef(remstimate::remstimate(history, statistics))
}

with_redeem <- function(formula) {
  events <- with(contacts, rbind(cbind(time, actor1, actor2, 1), cbind(end, actor1, actor2, 0)))
  events <- events[order(events[, 1]), ]
  colnames(events) <- c("time", "from", "to", "type")
  fit <- dem(
    events,
    n_nodes = max(events[, 2:3]),
    formula_0_1 = formula,
    formula_1_0 = formula
  )
  c(fit$model_0_1$est_core, fit$model_1_0$est_core)
}

of_pairs <- ~ Intercept() + inertia(transformation = "log") + current_common_partners()
with_degrees <- ~ Intercept() + inertia(transformation = "log") + current_common_partners() + general_count_sum()
packages <- if (arguments[3] == "remstats") c("remify", "remstats", "remstimate") else "redeem"
for (package in packages) suppressMessages(library(package, character.only = TRUE))
seconds <- system.time(
  estimate <- switch(arguments[3], remstats = with_remstats(), redeem = with_redeem(of_pairs), with_redeem(with_degrees))
)[["elapsed"]]
write.csv(data.frame(seconds, estimate = as.numeric(estimate)), arguments[2], row.names = FALSE)
