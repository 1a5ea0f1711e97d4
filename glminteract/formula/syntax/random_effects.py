"""What to do instead of a random effect such as ``(1 | block / plot)``, which a formula cannot hold."""

from glminteract.errors import listing


def remedy(groupings: list[list[str]], has_block: bool) -> str:
    """Give advice that runs. `groupings` go from the outermost in, and each lists the columns that it combines."""
    outer, *inner = groupings
    if has_block:
        advice = f"Leave it out, and {_passing(outer, 'block')}."
        if inner:
            columns = [name for grouping in groupings for name in grouping]
            advice += f" Blocks have one level only: for the innermost, {_passing(columns, 'block')}."
        return advice
    clustering = _passing(outer, "cluster")
    if not inner or len(outer) > 1:
        return f"Leave it out, and {clustering} for errors that allow for it. Or fit it with smf.mixedlm."
    components, columns = [], []
    for grouping in inner:
        columns += grouping
        product = ":".join(f"C({name})" if name.isidentifier() else f"C(Q({name!r}))" for name in columns)
        components.append(f'"{":".join(columns)}": "0 + {product}"')
    options = f'groups="{outer[0]}", re_formula="1", vc_formula={{{", ".join(components)}}}'
    return (
        f"Leave it out, and fit nested intercepts with smf.mixedlm(formula, data, {options}). Or, if {outer[0]} has "
        f"many levels, {clustering}."
    )


def _passing(columns: list[str], option: str) -> str:
    if len(columns) == 1:
        return f'pass {option}="{columns[0]}"'
    return f"pass a column with a label for each combination of {listing(columns)} as {option}="
