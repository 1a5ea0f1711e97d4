# Makes the clusters_*, mixed_* and survey_* cases. Run it from tests/reference.
suppressMessages({library(jsonlite); library(clubSandwich); library(lmerTest); library(survey)})

write_case <- function(name, source, data, fits, ...) {
  write.csv(data, file.path("data", paste0(name, ".csv")), row.names = FALSE, na = "")
  levels <- lapply(Filter(is.factor, data), function(f) I(levels(f)))
  case <- list(source = source, levels = levels, matrices = list(), fits = I(fits), checks = list(...))
  write_json(case, file.path("cases", paste0(name, ".json")), auto_unbox = TRUE, digits = I(11), na = "null")
}

# The products of a factor and a number are coefficients, so each package's own table gives their errors and df.
products <- function(factor, number, levels, estimate, std_error, df, rtol, inference = "auto") {
  rows <- data.frame(key = paste(levels[-1], "-", levels[1]), estimate, std_error, df, row.names = NULL)
  names(rows)[1] <- factor
  call <- "gi.interaction(fit, '%s', '%s', contrast='reference', scale='link', inference='%s').table"
  list(call = sprintf(call, factor, number, inference), keys = I(factor), rtol = rtol, partial = FALSE, rows = rows)
}
term <- function(label, statistic, df, df_resid, rtol, inference = "auto") {
  rows <- data.frame(term = label, statistic, df, df_resid)
  list(call = sprintf("gi.anova(fit, inference='%s').table", inference), keys = I("term"), rtol = rtol, partial = TRUE, rows = rows)
}
is_product <- function(names) grep(":", names)

cr2_case <- function(name, source, data, fits, model, factor, number, rtol, ...) {
  V <- vcovCR(model, type = "CR2", ...); i <- is_product(names(coef(model))); t <- coef_test(model, V)
  w <- Wald_test(model, constrain_zero(i), V, test = "HTZ")
  write_case(name, source, data, fits,
             products(factor, number, levels(data[[factor]]), t$beta[i], t$SE[i], t$df_Satt[i], rtol),
             term(paste0(factor, ":", number), w$Fstat, w$df_num, w$df_denom, rtol))
}

d <- with(as.data.frame(nlme::BodyWeight), data.frame(weight, Time, Rat = as.integer(as.character(Rat)), Diet = factor(Diet, labels = c("a", "b", "c"))))
d <- d[-c(3, 4, 5, 20, 21, 95, 96, 97, 98, 140, 176), ]
rats <- "nlme::BodyWeight (Crowder and Hand 1990), without 11 rows"
cr2_case("clusters_unit_effects", paste0(rats, "; clubSandwich"), d,
         "gi.glm('weight ~ Time + Diet:Time + factor(Rat)', data, cluster='Rat')",
         lm(weight ~ Time + Diet:Time + factor(Rat), d), "Diet", "Time", 1e-6, cluster = d$Rat)
d$w <- 1 + d$Rat %% 3
cr2_case("clusters_weights", paste0(rats, ", with made-up precisions; clubSandwich"), d,
         c("gi.glm('weight ~ Diet * Time', data, var_weights='w', cluster='Rat')",
           "smf.wls('weight ~ Diet * Time', data, weights=data.w).fit(cov_type='cluster', cov_kwds={'groups': data.Rat})"),
         lm(weight ~ Diet * Time, d, weights = w), "Diet", "Time", 1e-2, cluster = d$Rat, inverse_var = TRUE)
d$w <- NULL

mixed_case <- function(name, source, data, fits, model, factor, number) {
  s <- coef(summary(model)); i <- is_product(rownames(s)); a <- anova(model); j <- is_product(rownames(a))
  write_case(name, source, data, fits, products(factor, number, levels(data[[factor]]), s[i, 1], s[i, 2], s[i, 3], 2e-3),
             term(paste0(factor, ":", number), a[j, "F value"], a[j, "NumDF"], a[j, "DenDF"], 5e-3))
}
mixed_case("mixed_slopes", paste0(rats, "; lmerTest"), d,
           "smf.mixedlm('weight ~ Diet * Time', data, groups='Rat', re_formula='Time').fit(method='powell')",
           lmer(weight ~ Diet * Time + (Time | Rat), d, control = lmerControl("bobyqa")), "Diet", "Time")
mixed_case("mixed_uncorrelated", paste0(rats, "; lmerTest"), d,
           "smf.mixedlm('weight ~ Diet * Time', data, groups='Rat', re_formula='1', vc_formula={'slope': '0 + Time'}).fit(method='powell')",
           lmer(weight ~ Diet * Time + (Time || Rat), d, control = lmerControl("bobyqa")), "Diet", "Time")

data(nhanes)
d <- with(nhanes, data.frame(high = HI_CHOL, age = as.integer(agecat), sex = factor(RIAGENDR, labels = c("male", "female")),
                             race, w = round(WTMEC2YR), stratum = SDMVSTRA, unit = paste(SDMVSTRA, SDMVPSU)))[seq(1, 8591, 6), ]
d$high[d$unit == "75 1"] <- NA
survey_case <- function(name, note, fit, design) {
  m <- svyglm(high ~ sex * age, design, family = quasibinomial, control = glm.control(1e-13, 50)); t <- regTermTest(m, ~ sex:age)
  write_case(name, paste0("survey::nhanes (NHANES 2009-2010), every sixth row, and one unit's outcomes removed; ", note), d, fit,
             products("sex", "age", levels(d$sex), coef(m)[4], SE(m)[4], df.residual(m), 1e-5, "classical"),
             term("sex:age", c(t$Ftest), t$df, t$ddf, 1e-5, "classical"))
}
design <- svydesign(~unit, strata = ~stratum, weights = ~w, data = d)
survey_case("survey_gaps", "all rows", "gi.glm('high ~ sex * age', data, 'binomial', sampling_weights='w', strata='stratum', cluster='unit')", design)
survey_case("survey_domain", "a domain", "gi.glm('high ~ sex * age', data, 'binomial', sampling_weights=data.w * (data.race == 3), strata='stratum', cluster='unit')",
            subset(design, race == 3))
survey_case("survey_rows", "rows as units", "gi.glm('high ~ sex * age', data, 'quasibinomial', sampling_weights='w', strata='stratum')",
            svydesign(~1, strata = ~stratum, weights = ~w, data = d))
