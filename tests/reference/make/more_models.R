# Writes the second case of each model that is not a GLM, with its data.
# Usage: Rscript more_models.R
# (Debian: r-cran-mass r-cran-nnet r-cran-pscl r-cran-survival r-cran-mice r-cran-car r-cran-emmeans r-cran-aer
# r-cran-jsonlite)
suppressMessages({library(MASS); library(nnet); library(pscl); library(survival); library(mice); library(emmeans)
                  library(jsonlite)})
script <- sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))
path <- function(...) file.path(dirname(dirname(normalizePath(script))), ...)

check <- function(call, keys, rows, rtol = 1e-4) {
  rownames(rows) <- NULL
  list(call = call, keys = as.list(keys), rtol = rtol, partial = TRUE, rows = rows)
}
save_case <- function(name, source, data, fits, checks) {
  write.csv(data, path("data", paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
  case <- list(source = source, levels = lapply(Filter(is.factor, data), levels), matrices = list(),
               fits = as.list(fits), checks = checks)
  write_json(case, path("cases", paste0(name, ".json")), auto_unbox = TRUE, digits = 9)
}
estimates <- function(grid, keys, column = "estimate") {
  table <- as.data.frame(summary(grid))
  rows <- data.frame(lapply(keys, function(key) as.character(table[[key]])))
  cbind(rows, estimate = table[[column]], std_error = table$SE)
}
terms_table <- function(table) {
  data.frame(term = rownames(table), statistic = table[[grep("Chisq$", names(table))]], df = table$Df)
}
coefficient <- function(fit, name) data.frame(estimate = coef(fit)[name], std_error = sqrt(diag(vcov(fit)))[name])

# Ordinal
data <- housing[rep(seq_len(nrow(housing)), housing$Freq), c("Sat", "Infl", "Type", "Cont")]
for (link in c("logit", "probit")) {
  fit <- polr(Sat ~ Infl * Type + Cont, data, Hess = TRUE, method = sub("logit", "logistic", link),
              control = list(reltol = 1e-14))
  deviances <- sapply(c(Sat ~ Type + Cont, Sat ~ Infl + Type + Cont), function(smaller) deviance(update(fit, smaller)))
  tests <- data.frame(term = c("Infl", "Infl:Type"), statistic = -diff(c(deviances, deviance(fit))), df = c(2, 6))
  latent <- contrast(emmeans(fit, ~ Infl | Type, mode = "latent"), "revpairwise")
  save_case(paste0("model_housing_", link), "MASS::housing (Madsen 1976)", data,
    sprintf("OrderedModel.from_formula('Sat ~ Infl * Type + Cont', data.assign(Sat=data.Sat.cat.as_ordered()), distr='%s').fit(method='bfgs', gtol=1e-8, maxiter=500, disp=0)", link),
    list(check("gi.compare(fit, 'Infl', by='Type', scale='link').table", c("Type", "Infl"),
               estimates(latent, c(Type = "Type", Infl = "contrast"))),
         check("gi.means(fit, 'Infl', scale='response').table", c("outcome", "Infl"),
               estimates(emmeans(fit, ~ Sat | Infl, mode = "prob"), c(outcome = "Sat", Infl = "Infl"), "prob")),
         check("gi.anova(fit).table", "term", tests)))
}

# Multinomial
data <- na.omit(carData::Chile[seq(1, 2700, 3), c("vote", "sex", "education", "age")])
fit <- multinom(vote ~ sex * education + age, data, trace = FALSE, reltol = 1e-14, maxit = 1000)
save_case("model_chile", "carData::Chile (FLACSO 1988), every third row", data,
  "smf.mnlogit('I(vote.cat.codes) ~ sex * education + age', data).fit(disp=0)",
  list(check("gi.means(fit, ['sex', 'education'], scale='response').table", c("outcome", "sex", "education"),
             estimates(emmeans(fit, ~ vote | sex * education),
                       c(outcome = "vote", sex = "sex", education = "education"), "prob")),
       check("gi.slopes(fit, 'age', scale='link').table", "outcome",
             data.frame(outcome = rownames(coef(fit)), estimate = coef(fit)[, "age"],
                        std_error = summary(fit)$standard.errors[, "age"])),
       check("gi.anova(fit).table", "term", terms_table(car::Anova(fit)))))

# Zero-inflated
data("Affairs", package = "AER")
data <- Affairs[c("affairs", "gender", "children", "rating", "religiousness")]
classes <- c(poisson = "ZeroInflatedPoisson", negbin = "ZeroInflatedNegativeBinomialP")
for (law in names(classes)) {
  control <- zeroinfl.control(reltol = 1e-14)
  fit <- zeroinfl(affairs ~ gender * children + rating | rating + religiousness, data, dist = law, control = control)
  smaller <- zeroinfl(affairs ~ gender + children + rating | rating + religiousness, data, dist = law, control = control)
  counts <- contrast(emmeans(fit, ~ gender | children, mode = "count", lin.pred = TRUE), "revpairwise")
  save_case(paste0("model_affairs_", law), "AER::Affairs (Fair 1978)", data,
    sprintf("sm.%s.from_formula('affairs ~ gender * children + rating', data, exog_infl=sm.add_constant(data[['rating', 'religiousness']])).fit([0] * 8%s, method='bfgs', gtol=1e-8, maxiter=1000, disp=0)", classes[law], if (law == "negbin") " + [1]" else ""),
    list(check("gi.compare(fit, 'gender', by='children', scale='link').table", c("children", "gender"),
               estimates(counts, c(children = "children", gender = "contrast"))),
         check("gi.means(fit, 'gender', at={'children': 'yes'}, scale='response').table", "gender",
               estimates(emmeans(fit, ~ gender, at = list(children = "yes")), c(gender = "gender"), "emmean")),
         check("gi.anova(fit, term='gender:children').table", "term",
               data.frame(term = "gender:children", statistic = 2 * c(logLik(fit) - logLik(smaller)), df = 1))))
}

# Cox: strata and an offset, and then entry times with clusters. R's risk sets open just after an entry time.
data <- transform(veteran, trt = factor(trt, labels = c("standard", "test")), prior = factor(prior, labels = c("no", "yes")))
for (ties in c("efron", "breslow")) {
  fit <- coxph(Surv(time, status) ~ trt * prior + karno + offset(age / 100) + strata(celltype), data, ties = ties)
  save_case(paste0("model_veteran_", ties), "survival::veteran (Kalbfleisch and Prentice 1980)", data,
    sprintf("smf.phreg('time ~ trt * prior + karno', data, status='status', strata=data.celltype.astype(str), offset=data.age / 100, ties='%s').fit()", ties),
    list(check("gi.interaction(fit, 'trt', 'prior').table", c(), coefficient(fit, "trttest:prioryes")),
         check("gi.slopes(fit, 'karno').table", c(), coefficient(fit, "karno")),
         check("gi.anova(fit, term='trt:prior').table", "term",
               data.frame(term = "trt:prior", statistic = drop1(fit, test = "Chisq")["trt:prior", "LRT"], df = 1))))
}
data <- transform(heart, age = round(age, 4))[c("start", "stop", "event", "age", "surgery", "transplant", "id")]
fit <- coxph(Surv(start, stop, event) ~ transplant * age + surgery, data, cluster = id)
save_case("model_heart", "survival::heart (Crowley and Hu 1977)", data,
  "smf.phreg('stop ~ transplant * age + surgery', data, status='event', entry=data.start + 0.01, ties='efron').fit(groups=data.id)",
  list(check("gi.interaction(fit, 'transplant', 'age').table", c(), coefficient(fit, "transplant1:age")),
       check("gi.compare(fit, 'surgery').table", c(), coefficient(fit, "surgery"))))

# Imputed copies
set.seed(1)
rows <- subset(boys, age > 9, c(age, hgt, wgt, tv, reg))
imputed <- mice(rows, m = 6, printFlag = FALSE)
data <- complete(imputed, "long")[c(".imp", "age", "wgt", "tv", "reg")]
names(data)[1] <- "copy"
full <- with(imputed, lm(tv ~ reg * age + wgt))
d1 <- function(term, larger, smaller) {
  result <- D1(larger, smaller, dfcom = df.residual(full$analyses[[1]]))$result
  data.frame(term = term, statistic = result[1], df = result[2], df_resid = result[3], p_value = result[4])
}
slope <- subset(summary(pool(full)), term == "wgt")
save_case("model_boys", "mice::boys (Fredriks et al. 2000), over 9 years old, six imputations by mice", data,
  "gi.pool([gi.glm('tv ~ reg * age + wgt', part) for _, part in data.groupby('copy')])",
  list(check("gi.slopes(fit, 'wgt').table", c(),
             with(slope, data.frame(estimate, std_error = std.error, df, p_value = p.value))),
       check("gi.anova(fit).table", "term",
             rbind(d1("reg:age", full, with(imputed, lm(tv ~ reg + age + wgt))),
                   d1("wgt", full, with(imputed, lm(tv ~ reg * age)))))))
