# The Enron study in remstats + remstimate, a month at a time. Called by enron.py.
suppressMessages({library(remify); library(remstats); library(remstimate)})
arguments <- commandArgs(trailingOnly = TRUE)
events <- read.csv(arguments[1], colClasses = c(time = "numeric"))
cores <- as.integer(arguments[3])
# remstimate keeps two cores back, which would leave it one on a small machine.
assignInNamespace("detectCores", function(...) cores + 2L, "parallel")
effects <- ~ outdegreeSender(scaling = "std") + indegreeSender(scaling = "std") +
  outdegreeReceiver(scaling = "std") + indegreeReceiver(scaling = "std") +
  inertia(scaling = "std") + reciprocity(scaling = "std")

history <- remify(events[, 1:3], model = "tie", origin = 0)
month_of_time <- events$month[!duplicated(events$time)]
began <- Sys.time()
estimates <- sapply(unique(month_of_time), function(month) {
  points <- range(which(month_of_time == month))
  statistics <- remstats(history, tie_effects = effects, first = points[1], last = points[2])
  coef(remstimate(history, statistics, ncores = cores))
})
seconds <- as.numeric(Sys.time() - began, units = "secs")
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
write.csv(cbind(t(estimates), seconds, peak), arguments[2], row.names = FALSE)
