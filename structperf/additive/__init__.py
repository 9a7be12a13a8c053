"""Additive models: sums of one-column shapes and two-column tables, fitted on binned rows."""
