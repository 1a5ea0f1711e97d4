"""Codes of combinations, at the edges of each integer type."""

import numpy as np
import pytest

from glminteract.arrays import CHUNK, distinct, group_order, joint_code


@pytest.mark.parametrize("sizes", [(2, 64), (1, 128), (3, 43), (256, 128), (256, 129), (127, 127, 127), (9,) * 30])
def test_combinations_are_numbered_in_order_without_overflow(sizes):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.integers(0, sizes, (500, len(sizes))), np.array(sizes) - 1])
    codes = [column.astype(np.min_scalar_type(-size)) for column, size in zip(rows.T, sizes, strict=True)]
    combinations, numbers = np.unique(rows, axis=0, return_inverse=True)
    found, levels = distinct(codes, sizes, len(rows))
    np.testing.assert_array_equal(found, numbers.ravel())
    np.testing.assert_array_equal(np.transpose(levels), combinations)
    if len(sizes) < 4:
        np.testing.assert_array_equal(joint_code(codes, sizes), np.ravel_multi_index(rows.T, sizes))


def test_a_combination_in_one_row_of_many_is_found():
    code = np.zeros(100_000, np.int8)
    code[12_345] = 2
    numbers, (levels,) = distinct([code], [3], len(code))
    assert levels.tolist() == [0, 2] and numbers.sum() == 1


@pytest.mark.parametrize("n_rows", [1, CHUNK - 1, CHUNK])
@pytest.mark.parametrize("size", [1, 256, 257, 70_000])
def test_rows_are_grouped_in_their_own_order(n_rows, size):
    codes = np.random.default_rng(0).integers(size, size=n_rows)
    order, counts = group_order(codes)
    np.testing.assert_array_equal(order, np.argsort(codes, kind="stable"))
    np.testing.assert_array_equal(counts, np.bincount(codes))
