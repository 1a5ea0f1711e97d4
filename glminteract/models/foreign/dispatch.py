"""Find the adapter of a statsmodels result, which is registered under the class of its model.

Several models share one class of results, so only the model's class tells them apart.
"""

import weakref
from typing import Any

from statsmodels.base.model import Results
from statsmodels.base.wrapper import ResultsWrapper

from glminteract.errors import GlmInteractError
from glminteract.models.adapters import as_model
from glminteract.models.model import Model

_ADAPTED: "weakref.WeakKeyDictionary[Any, Model]" = weakref.WeakKeyDictionary()


@as_model.register(ResultsWrapper)
def _(wrapper: Any) -> Model:
    return as_model(wrapper._results)


@as_model.register(Results)
def from_result(result: Any) -> Model:
    if result not in _ADAPTED:
        adapter = as_model.dispatch(type(result.model))
        if adapter is as_model.dispatch(object):
            raise GlmInteractError(
                f"A {type(result).__name__} of {type(result.model).__name__} is not a supported fit. "
                "Add its class with gi.as_model.register."
            )
        _ADAPTED[result] = adapter(result)
    return _ADAPTED[result]
