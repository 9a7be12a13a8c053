"""Measures with their steps replaced by sigmoids, as functions of the scores."""
