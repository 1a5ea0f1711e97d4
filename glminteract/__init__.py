"""Interactions in generalized linear models."""

import glminteract.models.foreign  # noqa: F401  (registers the adapters of statsmodels' classes)
import glminteract.models.multiple  # noqa: F401
from glminteract.api.anova import anova
from glminteract.api.audit import Audit, audit
from glminteract.api.design import Design, ProductBlock, design
from glminteract.api.estimates import Estimates
from glminteract.api.glm import glm
from glminteract.api.many import Calls, ManyFit, Patterns, calls, fit_counts, fit_many, patterns
from glminteract.api.papers.modification import EffectModification, effect_modification
from glminteract.api.papers.power import Power, power
from glminteract.api.papers.subgroups import Subgroups, subgroups
from glminteract.api.plot import plot
from glminteract.api.pool import pool
from glminteract.api.questions import additive_interaction, compare, interaction, means, slopes
from glminteract.api.recode import recode
from glminteract.api.regions import Regions, johnson_neyman
from glminteract.api.reports.report import Report, report
from glminteract.api.tests import Tests
from glminteract.diagnostics.finding import Finding
from glminteract.errors import DesignWarning, GlmInteractError
from glminteract.formula.product_block import product_block
from glminteract.models.adapters import as_model
from glminteract.models.model import Model
from glminteract.models.stated import from_coefficients

__version__ = "0.2.0"

__all__ = [
    "Audit",
    "Calls",
    "Design",
    "DesignWarning",
    "EffectModification",
    "Estimates",
    "Finding",
    "GlmInteractError",
    "ManyFit",
    "Model",
    "Patterns",
    "Power",
    "ProductBlock",
    "Regions",
    "Report",
    "Subgroups",
    "Tests",
    "additive_interaction",
    "anova",
    "as_model",
    "audit",
    "calls",
    "compare",
    "design",
    "effect_modification",
    "fit_counts",
    "fit_many",
    "from_coefficients",
    "glm",
    "interaction",
    "johnson_neyman",
    "means",
    "patterns",
    "plot",
    "pool",
    "power",
    "product_block",
    "recode",
    "report",
    "slopes",
    "subgroups",
]
