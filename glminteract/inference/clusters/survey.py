"""Moved to `inference.surveys`."""

from glminteract.inference.surveys.covariance import Surveyed, bias_reduced_survey, design_based

__all__ = ["Surveyed", "bias_reduced_survey", "design_based"]
