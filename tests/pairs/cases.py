"""The table of features, the refusals that are expected of them, and a small set of cases that holds every pair."""

import heapq
import itertools
import random

from tests.pairs.checks import Case
from tests.pairs.models import COVARIANCES, KINDS, Setup, ours

SCALES = ("link", "response")
ALL_SCALES = (*SCALES, "ratio", "odds_ratio")
AVERAGING = {
    "average": ("balanced", "observed", "counterfactual"),
    "weights": (None, "equal", "w"),
    "at": ("none", "z"),
}
QUERY = AVERAGING | {"held_offset": (0, 0.1, "observed")}
INFERENCE = {"inference": ("auto", "classical", "score")}
UNCERTAINTY = INFERENCE | {"given": ("none", "df", "cov")}
ESTIMATES = QUERY | UNCERTAINTY
ADDITIVE = AVERAGING | UNCERTAINTY | {"average": (None, *AVERAGING["average"])}

# Each function of checks.py, with the options that it takes.
FUNCTIONS = {
    "means": ESTIMATES | {"scale": SCALES},
    "slopes": ESTIMATES | {"scale": SCALES},
    "compare": ESTIMATES | {"scale": ALL_SCALES},
    "compare_numbers": ESTIMATES | {"scale": ALL_SCALES},
    "interaction": ESTIMATES | {"scale": ALL_SCALES},
    "interaction_of_slopes": ESTIMATES | {"scale": SCALES},
    "contrast": ESTIMATES | {"scale": ALL_SCALES},
    "exp": ESTIMATES,
    "transform": ESTIMATES | {"scale": ALL_SCALES},
    "test": ESTIMATES | {"scale": ALL_SCALES},
    "joint_test": ESTIMATES | {"scale": ALL_SCALES},
    "cov": ESTIMATES | {"scale": ALL_SCALES},
    "bias_adjust": ESTIMATES | {"scale": ("response", "ratio")},
    "exports": ESTIMATES | {"scale": ALL_SCALES},
    "additive_interaction": ADDITIVE,
    "effect_modification": ADDITIVE,
    "recode": UNCERTAINTY,
    "anova_2": UNCERTAINTY,
    "anova_3": UNCERTAINTY,
    "johnson_neyman": ESTIMATES | {"scale": SCALES},
    "subgroups": INFERENCE | {"scale": ALL_SCALES},
    "power": {"scale": ALL_SCALES},
    "plot": QUERY | INFERENCE | {"scale": SCALES},
    "report": INFERENCE,
}
FEATURES = ("weight", "offset", "covariance", "units", "frame")


def models(is_chosen):
    return {name for name, kind in KINDS.items() if is_chosen(kind)}


def named(*groups):
    return {name for name in KINDS if name.partition(",")[0] in groups or name in groups}


SEVERAL = named("ordinal", "multinomial", "pooled, ordinal")
ROBUST = set(COVARIANCES) - {"model"}
HAS_SCORE = named("binomial", "poisson", "GLM", "discrete, Logit", "discrete, Poisson")
HAS_RATIOS = models(lambda kind: kind.link in ("log", "logit")) | {"Cox"}
HAS_LOGARITHMS = HAS_RATIOS | named("transformed, log", "pooled, log(y)", "many, counts", "binomial, cloglog")
HAS_ODDS = models(lambda kind: kind.left in ("event", "fraction", "grade"))
ADDITIVES = {"additive_interaction", "effect_modification"}

# A case is refused if, and only if, it has one of the values of every feature in one of these.
REFUSALS = [
    ({"model": named("Firth"), "covariance": ROBUST}, "penalized fit's residuals|sets the covariance itself"),
    ({"model": named("Firth"), "weight": {"sampling"}}, "penalized fit's residuals"),
    ({"weight": {"sampling"}, "covariance": {"HC0", "HC1", "HC2", "HC3", "HC1 clusters"}}, "sets the covariance"),
    ({"weight": {"sampling"}, "covariance": {"two-way"}}, "survey's cluster= is one column"),
    ({"weight": {"frequency"}, "covariance": {"survey"}}, "how a survey's repeated rows were drawn"),
    ({"frame": {"Dask"}, "weight": {"sampling"}}, "cannot stay in partitions"),
    ({"frame": {"Dask"}, "covariance": {"survey"}}, "cannot stay in partitions"),
    ({"frame": {"Dask"}, "model": named("Firth")}, "needs a model of factors alone"),
    ({"frame": {"Dask"}, "model": named("stated", "many", "pooled")}, "Dask"),
    ({"frame": {"Dask"}, "function": {"subgroups", "bias_adjust"}}, "Dask"),
    ({"model": named("many"), "units": {"absorbed", "eliminated"}}, "bar"),
    ({"inference": {"score"}, "model": named("Firth")}, "tested by its penalised likelihood"),
    ({"inference": {"score"}, "model": set(KINDS) - HAS_SCORE}, "needs a binomial or Poisson likelihood"),
    ({"inference": {"score"}, "covariance": ROBUST}, "needs a binomial or Poisson likelihood"),
    ({"inference": {"score"}, "weight": {"sampling"}}, "needs a binomial or Poisson likelihood"),
    ({"inference": {"score"}, "given": {"df", "cov"}}, "describe a Wald test"),
    ({"given": {"cov"}, "model": named("pooled", "many")}, "has its own covariance"),
    ({"given": {"cov"}, "model": {"multinomial"}}, "has its own coefficients"),
    ({"scale": {"odds_ratio"}, "model": set(KINDS) - HAS_ODDS}, "Odds need a probability"),
    ({"model": {"Cox"}, "scale": {"response", "ratio", "odds_ratio"}}, "leaves the baseline hazard open"),
    ({"model": {"Cox"}, "function": ADDITIVES, "average": AVERAGING["average"]}, "leaves the baseline hazard open"),
    (
        {"function": {"bias_adjust"}, "model": set(KINDS) - named("transformed", "pooled, log(y)")},
        "transformed response",
    ),
    ({"function": {"exp"}, "model": set(KINDS) - HAS_LOGARITHMS}, "are not logarithms"),
    ({"function": ADDITIVES, "average": {None}, "model": set(KINDS) - HAS_RATIOS}, "needs a log or logit link"),
    ({"function": {"effect_modification"}, "model": SEVERAL, "average": AVERAGING["average"]}, "for one outcome"),
    ({"function": {"effect_modification"}, "model": {"multinomial"}}, "for one outcome"),
    ({"model": named("many"), "function": ADDITIVES | {"transform", "johnson_neyman", "power"}}, "one response"),
    ({"model": named("many"), "scale": {"ratio"}}, "one response"),
    ({"model": {"stated without rows"}, "average": {"observed", "counterfactual"}}, "no rows to average"),
    ({"model": {"stated without rows"}, "weights": {"equal", "w"}}, "no rows to average"),
    ({"model": {"stated without rows"}, "held_offset": {"observed"}}, "no rows to average"),
    ({"model": {"stated without rows"}, "function": {"johnson_neyman"}}, "one response and its data"),
    ({"model": {"stated without rows"}, "function": {"anova_2"}}, "Type 2 tests need the data"),
    ({"model": {"stated without rows"}, "function": {"power"}}, "Give typical rows"),
]


# These triples are left out.
LEFT_OUT = [
    # Power rests on the default's errors and df, which the oracle lacks for these.
    {"function": {"power"}, "model": SEVERAL | named("zero-inflated", "pooled"), "covariance": ROBUST},
    {"function": {"power"}, "covariance": {"survey"}},
    {"function": {"power"}, "weight": {"sampling"}},
    # Ratios of all outcomes depend on one another nonlinearly, so a Wald test of them has no one textbook form.
    {"model": SEVERAL, "scale": ALL_SCALES[2:], "function": {"joint_test", "power"}},
    # Rows that rest on more than the coefficients that cov= covers have no error: see test_arguments.py.
    *(
        {"given": {"cov"}} | fit | question
        for fit in ({"model": {"ordinal", "zero-inflated"}}, {"units": {"absorbed", "eliminated"}})
        for question in (
            {"scale": ALL_SCALES[1:]},
            {"function": {"means"}},
            {"average": {"observed"}},
            {"function": ADDITIVES, "average": AVERAGING["average"]},
        )
    ),
]


def matches(case, rule):
    return all(name in case and case[name] in values for name, values in rule.items())


def refusals(case):
    """List the reasons for which a case must be refused."""
    return [reason for rule, reason in REFUSALS if matches(case, rule)]


def as_case(features):
    setup = Setup(*(features[name] for name in ("model", *FEATURES)))
    return Case(setup, **{name: value for name, value in features.items() if name not in vars(setup)})


def pairs_of(case):
    """List a case's pairs of features. A model meets most of them through its group."""
    items = sorted(case.items() | {("group", case["model"].partition(",")[0])}, key=str)
    pairs = itertools.combinations(items, 2)
    return {pair for pair in pairs if "model" not in dict(pair) or dict(pair).keys() & {"scale", "inference"}}


def cover(candidates):
    """Choose a few of many cases that hold all their pairs. A pair goes to a refused case only if no other has it."""
    chosen, covered = [], set()
    for is_refused in (False, True):
        own = [case for case in candidates if bool(refusals(case)) == is_refused]
        queue = [(-len(pairs), place, pairs) for place, pairs in enumerate(map(pairs_of, own))]
        heapq.heapify(queue)
        while queue:
            gain, place, pairs = heapq.heappop(queue)
            new = pairs - covered
            if len(new) == -gain:
                chosen.append(own[place])
                covered |= new
            elif new:
                heapq.heappush(queue, (-len(new), place, new))
    return chosen


def draw(rng, options):
    """Draw a value of each option. Its first is drawn more often, since it is never refused."""
    return {name: rng.choice([values[0], *values]) for name, values in options.items()}


def make_cases(seed=0):
    """Cover the pairs of a fit's features, and then put to those fits questions that cover all other pairs."""
    rng, setups, cases = random.Random(seed), [], []
    for model, kind in KINDS.items():
        options = {"model": [model]} | {name: getattr(kind, name) for name in FEATURES}
        setups += [draw(rng, options) for _ in range(60)]
    setups = cover(setups)
    for setup, (function, options) in itertools.product(setups, FUNCTIONS.items()):
        if function != "subgroups" or KINDS[setup["model"]].build is ours:
            cases += [setup | {"function": function} | draw(rng, options) for _ in range(2)]
    return cover([case for case in cases if not any(matches(case, rule) for rule in LEFT_OUT)])
