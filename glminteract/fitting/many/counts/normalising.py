"""From a study of counts to one of log counts per million."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, is_number, listing
from glminteract.fitting.many.counts import libraries
from glminteract.fitting.many.counts.voom import log_cpm
from glminteract.fitting.many.reading.counts import check_counts, require_reads
from glminteract.fitting.many.reading.scales import is_whole
from glminteract.fitting.many.study import Study

_FEWEST_GENES = 10  # fewer show neither a typical ratio nor a curve
_FRACTIONAL = (
    "The counts are fractional, and are taken as estimated numbers of reads. "
    'FPKM and TPM are not: they go to gi.fit_many, with transform="log2" and trend=True.'
)
# HTSeq and STAR list the reads that they gave to no gene as further rows.
_TALLIES = [
    *["__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"],
    *["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"],
]


def normalise(study: Study, min_count: float) -> tuple[Study, Array]:
    """Keep the genes with enough reads, as log2 counts per million. Return the effective library sizes too."""
    if not is_number(min_count) or min_count < 0:
        raise GlmInteractError(f"min_count must be a number of reads, 0 or more, not {min_count!r}.")
    study = _without_tallies(study)
    check_counts(study.values, study.names, study.labels)
    n_samples = libraries.samples_needed(study.basis)
    is_kept = libraries.is_expressed(study.values, min_count, n_samples)
    rule = (
        f"{min_count:g} reads, for a library of median size, in at least {n_samples:,} of the samples, "
        f"and {libraries.LEAST_TOTAL} in all"
    )
    n_kept = int(is_kept.sum())
    if n_kept < _FEWEST_GENES:
        raise GlmInteractError(
            f"Only {n_kept} of {len(is_kept):,} genes have {rule}. Normalising and weighting take at least "
            f"{_FEWEST_GENES}. Pass all the genes, or lower min_count."
        )

    counts = study.values.T.compress(is_kept, axis=1).T  # each library lies together in memory
    sizes = counts.sum(axis=0)
    require_reads(sizes, study.labels, "in the genes that pass the filter")
    factors = libraries.norm_factors(counts)
    notes = [*study.notes, "Values are log2 counts per million (CPM), with TMM normalisation and voom weights."]
    if not is_whole(sizes):
        notes.append(_FRACTIONAL)
    if not is_kept.all():
        notes.append(f"Genes left out: {np.count_nonzero(~is_kept):,} of {len(is_kept):,}. A gene needs {rule}.")
    normalised = replace(
        _keep_genes(study, is_kept, log_cpm(counts, sizes * factors)),
        facts=study.facts | {"lib_size": sizes.astype(int) if is_whole(sizes) else sizes, "norm_factor": factors},
        notes=notes,
        unit="log2 CPM",
        zeros=sparse.csr_array(counts == 0),
    )
    return normalised, sizes * factors


def _without_tallies(study: Study) -> Study:
    is_gene = ~study.names.get_level_values(0).isin(_TALLIES)
    if is_gene.all() or not is_gene.any():
        return study
    note = f"Rows that count unassigned reads were left out: {listing(study.names[~is_gene].tolist())}."
    return replace(_keep_genes(study, is_gene, study.values[is_gene]), notes=[*study.notes, note])


def _keep_genes(study: Study, is_kept: Array, values: Array) -> Study:
    annotation = study.annotation[is_kept].reset_index(drop=True)
    return replace(study, values=values, names=study.names[is_kept], annotation=annotation)
