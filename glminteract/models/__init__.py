"""`Model`, and an adapter for each kind of fit."""
