"""Subjects in a formula, and the comparisons that their coefficients leave without an error.

With a coefficient for each subject, the residuals show only how one subject's samples vary. That is the right
yardstick for a change within subjects. A difference between groups of subjects also varies with the subjects that
were drawn, which the residuals no longer see, so its test would be far too eager.

Such a comparison is one that moves when all the samples of one group move together.
"""

import re
from dataclasses import dataclass

from glminteract.arrays import Array
from glminteract.diagnostics.findings.subjects import names_individuals
from glminteract.errors import listing, spell
from glminteract.fitting.many.groups import joint_codes
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable

_FEWEST_UNNAMED = 3  # a factor with two levels is more likely a treatment than a pair of subjects


@dataclass(frozen=True)
class Subjects:
    """A factor whose levels each give several samples."""

    name: str
    codes: Array  # for each sample; subjects of different groups differ, even where their labels agree
    group_names: list[str]  # the variables that are constant within a subject
    groups: Array  # a code for each sample
    reuses_labels: bool

    @property
    def reason(self) -> str:
        """Why a comparison of groups has no error, and what to do."""
        remedy = f'take {self.name} out of the formula and pass block="{self.name}"'
        if self.reuses_labels:
            remedy += f", with labels that no two groups share (if {self.name} is a treatment, write * for /)"
        return (
            f"it rests on the variation between levels of {self.name} within {listing(self.group_names)}, "
            f"which their coefficients take up; {remedy}"
        )


def find_subjects(rows: Rows) -> list[Subjects]:
    """List the formula's factors that stand for subjects: nested in groups, or simply pairing the samples."""
    design = rows.design
    terms = [set(term.names) for term in design.terms]
    found = []
    for name, variable in design.variables.items():
        if variable.is_factor and any(name in term for term in terms):
            subjects = _as_subjects(rows, variable, terms)
            if subjects:
                found.append(subjects)
    return found


def _as_subjects(rows: Rows, variable: Variable, terms: list[set[str]]) -> Subjects | None:
    """Return the subjects that a factor stands for, or None if it seems to be a treatment."""

    def count(*names: str) -> int:
        """Count the combinations of these variables' values."""
        return int(joint_codes(rows, names).max()) + 1

    name, variables = variable.name, rows.design.variables
    own_terms = [term for term in terms if name in term]
    parents = sorted(set.intersection(*own_terms) - {name})  # as group is in group/subject
    if {name, *parents} not in own_terms or not all(rows.has_levels(variables[parent]) for parent in parents):
        return None

    n_subjects = count(name, *parents)
    between, within = [], []
    for other in sorted(variables.keys() - {name}):
        if count(name, *parents, other) > n_subjects:
            within.append(other)
        elif rows.has_levels(variables[other]) and 1 < count(other) < n_subjects:
            between.append(other)
    if count(*between) == n_subjects:  # its levels are the cells of other factors
        return None

    reuses_labels = n_subjects > count(name)
    is_once_each = count(name, *parents, *within) == len(rows)  # treatments have replicates; subjects seldom
    if names_individuals(name):
        is_subject = True
    elif reuses_labels:
        is_subject = is_once_each and _is_repeated_measures(variable, parents, within, terms)
    elif between:
        is_subject = True
    else:  # it pairs the samples if it only shifts them
        is_subject = is_once_each and own_terms == [{name}] and n_subjects >= _FEWEST_UNNAMED
    if not is_subject:
        return None
    return Subjects(name, joint_codes(rows, [name, *parents]), between, joint_codes(rows, between), reuses_labels)


def _is_repeated_measures(variable: Variable, parents: list[str], within: list[str], terms: list[set[str]]) -> bool:
    """Tell group/subject, with subjects numbered anew in each group, from genotype/treatment."""
    levels = variable.levels or []
    numbers = {re.sub(r"^\D*0*", "", spell(level)) for level in levels}
    signs = [
        len(levels) >= _FEWEST_UNNAMED,
        numbers == {str(number + 1) for number in range(len(levels))},  # 1, 2, 3 or p01, p02, p03
        any(term & set(parents) and term & set(within) for term in terms),  # the groups' responses are compared
    ]
    return sum(signs) >= 2
