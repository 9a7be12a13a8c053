"""From scores to decisions: thresholds, limits and their guarantees, and the folds to tune on."""
