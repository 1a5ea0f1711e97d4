"""Interactions in generalized linear models."""

from glminteract.api.audit import Audit, audit
from glminteract.api.design import Design, ProductBlock, design
from glminteract.api.glm import glm
from glminteract.api.many import ManyFit, fit_many
from glminteract.api.plot import plot
from glminteract.api.report import Report, report
from glminteract.diagnostics.finding import Finding
from glminteract.effects.additive import additive_interaction
from glminteract.effects.anova import anova
from glminteract.effects.estimates import Estimates
from glminteract.effects.marginal import interaction, means, slopes
from glminteract.effects.recoding import recode
from glminteract.effects.regions import Regions, johnson_neyman
from glminteract.effects.verdicts import Tests
from glminteract.errors import DesignWarning, GlmInteractError
from glminteract.formula.product_block import product_block
from glminteract.models.stated import from_coefficients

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
