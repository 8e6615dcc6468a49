# Log inertia, reciprocity, sender out-degree and receiver in-degree in redeem. Called by scale.py.
suppressMessages(library(redeem))
arguments <- commandArgs(trailingOnly = TRUE)
events <- as.matrix(read.csv(arguments[1]))
colnames(events) <- c("time", "from", "to")
formula <- ~ Intercept() + inertia(transformation = "log") + reciprocity(transformation = "log") +
  general_count_out_sender(transformation = "log") +
  general_count_in_receiver(transformation = "log")
seconds <- system.time(fit <- rem(events, formula = formula, n_nodes = max(events[, 2:3]), directed = TRUE))[["elapsed"]]
write.csv(data.frame(seconds, estimate = as.numeric(fit$model$est_core)), arguments[2], row.names = FALSE)
