# One formula in remstats + remstimate. Called by effects.py.
suppressMessages({library(remify); library(remstats); library(remstimate)})
arguments <- commandArgs(trailingOnly = TRUE)
events <- read.csv(arguments[1], colClasses = c(time = "numeric"))
cores <- as.integer(arguments[3])
assignInNamespace("detectCores", function(...) cores + 2L, "parallel")
info <- data.frame(name = 1:50, time = 0, age = sin(1:50), team = (1:50) %% 3)
formula <- function(text) as.formula(paste("~", text))
memory <- arguments[6]
likelihood <- arguments[8]

history <- remify(events, model = if (likelihood == "actor") "actor" else "tie", ordinal = likelihood == "ordinal")
seconds <- system.time({
  statistics <- if (likelihood == "actor") {
    remstats(history, sender_effects = formula(arguments[4]), receiver_effects = formula(arguments[5]))
  } else {
    remstats(history, tie_effects = formula(arguments[5]), memory = memory,
             memory_value = eval(parse(text = arguments[7])))
  }
  fit <- remstimate(history, statistics, ncores = cores)
})[["elapsed"]]
estimate <- if (likelihood == "actor") c(fit$sender_model$coefficients, fit$receiver_model$coefficients) else coef(fit)
write.csv(data.frame(seconds, estimate), arguments[2], row.names = FALSE)
