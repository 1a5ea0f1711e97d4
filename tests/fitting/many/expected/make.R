# Writes from_r.json, with edgeR 3.40 and limma 3.54. Run it in this folder.
suppressMessages({library(edgeR); library(jsonlite)})
read <- function(name) read.csv(file.path("../../../reference/data", name), row.names = 1, check.names = FALSE)
last <- function(fit) {
  table <- topTable(eBayes(fit), ncol(fit), number = Inf, sort.by = "none")[1:40, ]
  list(estimate = table$logFC, std_error = table$logFC / table$t)
}

arrays <- read.csv("../../../reference/data/leukaemia.csv")
X <- model.matrix(~ mol.biol * sex, arrays)
values <- as.matrix(read("leukaemia_values.csv.gz"))
weights <- as.matrix(read("leukaemia_weights.csv.gz"))
leukaemia <- list(
  plain = arrayWeights(values, X),
  alone = arrayWeights(values, cbind(X, seq_len(nrow(X)) == 1)),
  weights = arrayWeights(values, X, weights = weights, method = "reml", tol = 1e-14, maxiter = 100)
)

samples <- read("counts_mammary.csv")
samples$stage <- factor(samples$stage, c("virgin", "pregnant", "lactating"))
X <- model.matrix(~ cell * stage, samples)
y <- DGEList(read("counts_mammary_counts.csv.gz"))
y <- calcNormFactors(y[filterByExpr(y, X), , keep.lib.sizes = FALSE])
v <- voom(y, X)

# The pairs are invented: the two kinds of cell are taken to come from one mouse.
mouse <- rep(1:6, 2)
first <- duplicateCorrelation(v, X, block = mouse)$consensus.correlation
paired <- voom(y, X, block = mouse, correlation = first)
second <- duplicateCorrelation(paired, X, block = mouse)$consensus.correlation

weighted <- voomWithQualityWeights(y, X)
mammary <- list(
  genes = nrow(y), norm_factor = y$samples$norm.factors, plain = last(lmFit(v, X)),
  correlation = second, paired = last(lmFit(paired, X, block = mouse, correlation = second)),
  sample_weights = weighted$targets$sample.weights, weighted = last(lmFit(weighted, X))
)
write_json(list(leukaemia = leukaemia, mammary = mammary), "from_r.json", digits = 8, auto_unbox = TRUE)
