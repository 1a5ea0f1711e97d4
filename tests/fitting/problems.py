"""A formula and data, posed as the solver takes them."""

from glminteract.fitting.data.reading import read_sample
from glminteract.fitting.families import read_family
from glminteract.fitting.solving.problem import Problem


def pose(formula, data, family, link=None, **sides):
    """Return the problem, and the matrix M of its design."""
    chosen = read_family(family, link)
    frame, sample = read_sample(formula, data, chosen, **sides)
    problem = Problem.of(frame.rows, chosen, sample)
    return problem, problem.cells.matrix(frame.rows.design.blocks)
