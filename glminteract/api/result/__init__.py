"""The statsmodels result that `glm` returns."""
