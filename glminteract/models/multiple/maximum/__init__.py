"""From any likelihood to a `Model`.

- `likelihood` is what an adapter states, and `newton` finds its maximum;
- `causes` says why there is none, if there is none;
- `sandwich` gives robust covariances, and `term_tests` tests by fitting again;
- `estimating` puts these together.
"""
