# Writes the cases for an estimated block correlation and for a robust trend, from the leukaemia data.
# Usage: Rscript limma_options.R   (limma 3.54; Debian: r-bioc-limma r-cran-statmod r-cran-jsonlite)
suppressMessages({library(limma); library(jsonlite)})
script <- sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))
path <- function(...) file.path(dirname(dirname(normalizePath(script))), ...)

base <- read_json(path("cases", "leukaemia.json"))
samples <- read.csv(path("data", "leukaemia.csv"))
for (name in names(base$levels)) samples[[name]] <- factor(samples[[name]], unlist(base$levels[[name]]))
X <- model.matrix(~ mol.biol * sex, samples)
files <- list(Y = "leukaemia_values.csv.gz", W = "leukaemia_weights.csv.gz", G = "leukaemia_gaps.csv.gz")
matrices <- lapply(files, function(file) as.matrix(read.csv(path("data", file), row.names = 1)))

# The first 60 responses, the 10 strongest, and the 10 most variable, which a robust prior treats apart.
interaction_check <- function(fit, rtol) {
  t <- fit$t[, 4]
  rows <- data.frame(response = names(t), estimate = fit$coefficients[, 4], std_error = fit$coefficients[, 4] / t,
                     statistic = t, df = fit$df.total)
  rows <- rows[unique(c(1:60, order(-abs(t))[1:10], order(-fit$sigma)[1:10])), ]
  rownames(rows) <- NULL
  list(call = "gi.interaction(fit, 'mol.biol', 'sex').table", keys = I("response"), rtol = rtol, partial = TRUE, rows = rows)
}

write_case <- function(name, data, used, arguments, checks, source = base$source) {
  write.csv(data, path("data", paste0(name, ".csv")), row.names = FALSE)
  case <- list(source = source, levels = base$levels, matrices = files[used],
               fits = I(sprintf("gi.fit_many('~ mol.biol * sex', data, %s)", arguments)), checks = checks)
  write_json(case, path("cases", paste0(name, ".json")), auto_unbox = TRUE, digits = I(11))
}

# duplicateCorrelation stops each response's iteration early, which limits the agreement.
consensus_case <- function(name, data, used, arguments, block, rtol, ...) {
  values <- matrices[[used[1]]]
  weights <- if ("W" %in% used) matrices$W
  correlation <- duplicateCorrelation(values, X, block = block, weights = weights)$consensus.correlation
  fit <- eBayes(lmFit(values, X, block = block, correlation = correlation, weights = weights))
  checks <- list(list(call = "fit.correlation", value = correlation, rtol = rtol), interaction_check(fit, rtol))
  write_case(name, data, used, arguments, checks, ...)
}

consensus_case("leukaemia_consensus", samples, "Y", "Y, block='pair'", samples$pair, 1e-4)
uneven <- transform(samples, litter = paste0("l", c(1, 2, 3, 1, 2, 4, 1, 3, 5, 2, 1, 4, 6, 3, 5, 2)))
consensus_case("leukaemia_consensus_uneven", uneven, c("G", "W"), "G, weights=W, block='litter'", uneven$litter, 1e-2,
               source = paste0(base$source, ", and so is `litter`"))
write_case("leukaemia_trend_robust", samples, "Y", "Y, trend=True, robust=True",
           list(interaction_check(eBayes(lmFit(matrices$Y, X), trend = TRUE, robust = TRUE), 1e-3)))
