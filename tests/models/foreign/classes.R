# Writes classes.csv: what R gives for the models of test_classes.py. Run it from this folder.
# Each model has a factor and a number. The rows are the link-scale mean at each level, where the number is `at`,
# and Wald's chi-square for their interaction.
read <- function(name) {
  na.omit(read.csv(file.path("../../reference/data", paste0(name, ".csv")), na.strings = "", stringsAsFactors = TRUE))
}
rows <- list()
record <- function(case, terms, data, at, coefs, cov) {
  names <- all.vars(terms)
  grid <- setNames(data.frame(factor(levels(data[[names[1]]])), at), names)
  x <- model.matrix(terms, grid)
  own <- seq_len(ncol(x))
  coefs <- coefs[own]
  cov <- cov[own, own]
  product <- which(attr(x, "assign") == 3)
  chi2 <- sum(coefs[product] * solve(cov[product, product], coefs[product]))
  rows[[case]] <<- data.frame(case, estimate = drop(x %*% coefs), std_error = sqrt(diag(x %*% cov %*% t(x))), chi2)
}
epil <- read("epil"); prestige <- read("prestige"); teeth <- read("toothgrowth"); quine <- read("quine")
quine$age <- as.integer(quine$Age)
epil$period <- ave(epil$y, epil$subject, FUN = seq_along)
boston <- read("boston"); boston$chas <- factor(boston$chas)

m <- nlme::gls(y ~ trt * period, epil, nlme::corAR1(0.5, ~ 1 | subject, fixed = TRUE))
record("gls epil", ~ trt * period, epil, 2, coef(m), vcov(m))
m <- nlme::gls(prestige ~ type * education, prestige, weights = nlme::varFixed(~ income))
record("gls prestige", ~ type * education, prestige, 11, coef(m), vcov(m))

m <- MASS::rlm(prestige ~ type * education, prestige, acc = 1e-12, maxit = 200)
record("rlm prestige", ~ type * education, prestige, 11, coef(m), vcov(m))
m <- MASS::rlm(len ~ supp * dose, teeth, psi = MASS::psi.bisquare, acc = 1e-12, maxit = 200)
record("rlm teeth", ~ supp * dose, teeth, 1, coef(m), vcov(m))

m <- quantreg::rq(prestige ~ type * education, 0.5, prestige)
record("quantreg prestige", ~ type * education, prestige, 11, coef(m), summary(m, se = "iid", covariance = TRUE)$cov)
m <- quantreg::rq(medv ~ chas * lstat, 0.75, boston)
record("quantreg boston", ~ chas * lstat, boston, 10, coef(m), summary(m, se = "iid", covariance = TRUE)$cov)

m <- betareg::betareg(I(prestige / 100) ~ type * education, prestige, hessian = TRUE, ndeps = rep(1e-6, 7))
record("beta prestige", ~ type * education, prestige, 11, coef(m), vcov(m))
m <- betareg::betareg(I(lstat / 100) ~ chas * medv | medv, boston, link = "probit", hessian = TRUE,
                      ndeps = rep(1e-6, 6))
record("beta boston", ~ chas * medv, boston, 20, coef(m), vcov(m))

m <- MASS::glm.nb(Days ~ Eth * age, quine)
record("nb2 quine", ~ Eth * age, quine, 2, coef(m), vcov(m))
vgam <- function(case, formula, data, at, family) {
  m <- VGAM::vglm(formula, family, data, epsilon = 1e-12, maxit = 200)
  own <- names(VGAM::coef(m)) != "(Intercept):2"
  record(case, formula[-2], data, at, VGAM::coef(m)[own], VGAM::vcov(m)[own, own])
}
vgam("nb1 quine", Days ~ Eth * age, quine, 2, VGAM::negbinomial(parallel = TRUE, zero = NULL))
vgam("nb1 epil", y ~ trt * period, epil, 2, VGAM::negbinomial(parallel = TRUE, zero = NULL))
vgam("gp1 quine", Days ~ Eth * age, quine, 2, VGAM::genpoisson1())
vgam("gp2 epil", y ~ trt * period, epil, 2, VGAM::genpoisson2())
write.csv(do.call(rbind, rows), "classes.csv", row.names = FALSE)
