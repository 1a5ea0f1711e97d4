"""Interactions in generalized linear models."""

from glminteract.diagnostics.finding import Finding
from glminteract.effects.additive import additive_interaction
from glminteract.effects.anova import anova
from glminteract.effects.estimates import Estimates
from glminteract.effects.marginal import interaction, means, slopes
from glminteract.effects.recoding import recode
from glminteract.effects.regions import Regions, johnson_neyman
from glminteract.effects.verdicts import Tests
from glminteract.errors import DesignWarning, GlmInteractError
from glminteract.fitting.glm import glm
from glminteract.fitting.stated import from_coefficients
from glminteract.formulas.product_block import product_block
from glminteract.views.audit import Audit, audit
from glminteract.views.design import Design, ProductBlock, design
from glminteract.views.many import ManyFit, fit_many
from glminteract.views.plot import plot
from glminteract.views.report import Report, report

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "Design",
    "DesignWarning",
    "Estimates",
    "Finding",
    "GlmInteractError",
    "ManyFit",
    "ProductBlock",
    "Regions",
    "Report",
    "Tests",
    "additive_interaction",
    "anova",
    "audit",
    "design",
    "fit_many",
    "from_coefficients",
    "glm",
    "interaction",
    "johnson_neyman",
    "means",
    "plot",
    "product_block",
    "recode",
    "report",
    "slopes",
]
