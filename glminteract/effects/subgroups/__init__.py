"""A treatment's effect within subgroups: the models, the visits that they share, and the test of interaction."""
