# The R side of worker.py: Rscript peers.R FOLDER RUNS TASK ARGUMENTS...
# A task loads its input, and returns the function to time and the function that reads its answer.

arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
data <- read.csv("data.csv", stringsAsFactors = TRUE)

read_matrix <- function(path) {
  if (file.exists(path)) matrix(readBin(path, "double", file.size(path) / 8), ncol = nrow(data))
}

tasks <- list(
  voom = function(formula) {
    counts <- read_matrix("responses.bin")
    list(
      run = function() {
        design <- model.matrix(as.formula(formula), data)
        y <- edgeR::DGEList(counts)
        y <- edgeR::calcNormFactors(y[edgeR::filterByExpr(y, design), , keep.lib.sizes = FALSE])
        fit <- limma::eBayes(limma::lmFit(limma::voom(y, design), design))
        limma::topTable(fit, coef = ncol(design), number = Inf, sort.by = "none")
      },
      answer = function(table) data.frame(estimate = table$logFC, std_error = table$logFC / table$t)
    )
  },
  limma = function(formula, trend_and_robust, block) {
    responses <- read_matrix("responses.bin")
    weights <- read_matrix("weights.bin")
    both <- as.logical(trend_and_robust)
    block <- data[[block]]
    # Later versions estimate the prior differently for unequal df, unless asked for that of Smyth (2004).
    legacy <- if ("legacy" %in% names(formals(limma::eBayes))) list(legacy = TRUE)
    list(
      run = function() {
        design <- model.matrix(as.formula(formula), data)
        correlation <- if (!is.null(block)) {
          limma::duplicateCorrelation(responses, design, block = block)$consensus.correlation
        }
        fit <- limma::lmFit(responses, design, weights = weights, block = block, correlation = correlation)
        fit <- do.call(limma::eBayes, c(list(fit, trend = both, robust = both), legacy))
        limma::topTable(fit, coef = ncol(design), number = Inf, sort.by = "none")
      },
      answer = function(table) data.frame(estimate = table$logFC, std_error = table$logFC / table$t)
    )
  },
  fixest = function(formula, family, cluster) {
    fixest::setFixest_nthreads(1)
    vcov <- if (cluster == "none") "iid" else as.formula(paste("~", cluster))
    fit <- if (family == "poisson") fixest::fepois else fixest::feols
    list(
      run = function() fixest::coeftable(fit(as.formula(formula), data, vcov = vcov, notes = FALSE)),
      answer = function(table) data.frame(estimate = table["Ab:x", 1], std_error = table["Ab:x", 2])
    )
  },
  emmeans = function(formula, family) {
    fit <- glm(as.formula(formula), family, data)
    list(
      run = function() {
        means <- emmeans::emmeans(fit, ~ A * B, data = data)
        summary(emmeans::contrast(means, interaction = "pairwise"), infer = TRUE, adjust = "holm")
      },
      answer = function(table) {
        table <- table[order(table$A_pairwise, table$B_pairwise), ]
        data.frame(estimate = table$estimate, std_error = table$SE)
      }
    )
  }
)

task <- do.call(tasks[[arguments[3]]], as.list(arguments[-(1:3)]))
for (i in seq_len(as.integer(arguments[2]))) {
  output <- NULL
  invisible(gc())
  start <- Sys.time()
  output <- task$run()
  cat(as.numeric(Sys.time() - start, units = "secs"), "\n", file = "seconds", append = TRUE)
}
writeLines(readLines("/proc/self/status"), "status")
answer <- task$answer(output)
row.names(answer) <- seq_len(nrow(answer)) - 1
write.csv(answer, "answer.csv")
