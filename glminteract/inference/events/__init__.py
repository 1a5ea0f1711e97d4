"""What a sandwich needs where events are few, whether it is of rows, clusters, a survey or a GEE.

- `noise` says how much the responses would vary if they were independent;
- `floor` keeps an error from falling below what its events can support;
- `design_effects` and `separated` test the rows that have no events to estimate an error from;
- `regular` finds what the rows with events add to such a test, which the sandwich can judge;
- `submodel` is the likelihood in which a type 2 test of such rows is made.
"""
