"""Find the adapter of a statsmodels result, which is registered under the class of its model.

Several models share one class of results, so only the model's class tells them apart. A subclass has its parent's
adapter, unless it may be another model, as a truncated count or a penalized GLM is.
"""

import inspect
import weakref
from typing import Any

from statsmodels.base.elastic_net import RegularizedResults
from statsmodels.base.model import Model as StatsModel
from statsmodels.base.model import Results
from statsmodels.base.wrapper import ResultsWrapper

from glminteract.errors import GlmInteractError, listing
from glminteract.models.adapters import as_model
from glminteract.models.foreign.reading import check_predictions, check_readable, not_fitted
from glminteract.models.model import Model

# What a subclass may replace. The adapters check its rows and its estimates, and `_check_subclass` its predictions.
_HARMLESS = ("fit", "fit_regularized", "fit_constrained", "from_formula", "predict")
# statsmodels lets users change these in place, as get_robustcov_results(use_self=True) does.
_SETTINGS = ("params", "cov_type", "cov_params_default", "use_t", "_use_t")
PENALIZED = "A penalized fit has no ordinary covariance. Use .fit()."

_ADAPTED: "weakref.WeakKeyDictionary[Any, tuple[list[Any], Model]]" = weakref.WeakKeyDictionary()


@as_model.register(ResultsWrapper)
def _(wrapper: Any) -> Model:
    return as_model(wrapper._results)


@as_model.register(Results)
def _(result: Any) -> Model:
    """Adapt a result once, and again if its settings have been replaced."""
    settings = [vars(result).get(name) for name in _SETTINGS]
    if result in _ADAPTED:
        earlier, model = _ADAPTED[result]
        if all(old is new for old, new in zip(earlier, settings, strict=True)):
            return model
    known = registered_class(result.model)
    _refuse_penalties(result)
    if type(result.model) is not known:
        _check_subclass(result, known)
    model = as_model.registry[known](result)
    _ADAPTED[result] = settings, model
    return model


@as_model.register(StatsModel)
def _(model: Any) -> Model:
    raise not_fitted(model)


def registered_class(model: Any) -> type:
    """Return the nearest class of a model that has an adapter."""
    for ancestor in type(model).__mro__:
        if ancestor in as_model.registry and ancestor not in (StatsModel, object):
            return ancestor
    raise GlmInteractError(
        f"A result of {type(model).__name__} is not a supported fit. Add its class with gi.as_model.register."
    )


def _refuse_penalties(result: Any) -> None:
    """statsmodels marks such results by their class, or by an attribute that ordinary ones lack."""
    marks = vars(result)
    if isinstance(result, RegularizedResults) or marks.get("regularized") or "trimmed" in marks:
        raise GlmInteractError(PENALIZED)
    if "results_constrained" in marks:
        raise GlmInteractError(
            "A constrained fit has no ordinary covariance. Use .fit(), with the constraint written into the formula."
        )


def _check_subclass(result: Any, known: Any) -> None:
    model = result.model
    replaced = []
    for name, method in inspect.getmembers(known, inspect.isfunction):
        if name in _HARMLESS or name.startswith("__"):
            continue
        if getattr(type(model), name) is not method:
            replaced.append(name)
    if replaced:
        raise GlmInteractError(
            f"{type(model).__name__} is not a supported fit: it replaces {listing(replaced, most=3)} of "
            f"{known.__name__}, so it may be another model. Add its class with gi.as_model.register."
        )
    if type(model).predict is not known.predict:
        check_readable(model)
        check_predictions(model, known.predict(model, result.params), result.predict())
