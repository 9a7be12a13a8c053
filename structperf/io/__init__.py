"""Data files and model files. The public names are ``structperf.save`` and ``structperf.load``."""
