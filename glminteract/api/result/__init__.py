"""The statsmodels result that `glm` returns. Only this folder leans on the internals of statsmodels' GLM.

Every error, test and interval comes from the `Model`'s uncertainty, through `rows.InferredRows`, so that the result
agrees with the package's tables whatever the kind of inference.
"""
