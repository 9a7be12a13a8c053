"""From scores to decisions: calibrations, rules, limits and guarantees.

:mod:`.rules` and :mod:`.calibration` apply what the other modules fit, and need only NumPy.
"""
