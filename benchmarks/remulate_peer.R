# Simulating the Enron study's formula in remulate. Called by forecasts.py.
suppressMessages(library(remulate))
arguments <- commandArgs(trailingOnly = TRUE)
b <- read.csv(arguments[1])$coef
count <- as.integer(arguments[3])
effects <- eval(bquote(~ baseline(.(b[1])) + outdegreeSender(.(b[2]), scaling = "std") +
  indegreeSender(.(b[3]), scaling = "std") + outdegreeReceiver(.(b[4]), scaling = "std") +
  indegreeReceiver(.(b[5]), scaling = "std") + inertia(.(b[6]), scaling = "std") + reciprocity(.(b[7]), scaling = "std")))
set.seed(1)
seconds <- system.time(events <- remulateTie(effects, actors = 1:154, endTime = 1e12, events = count))[["elapsed"]]
write.csv(data.frame(seconds, events = nrow(events)), arguments[2], row.names = FALSE)
