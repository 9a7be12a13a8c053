"""Functions of the scores to be minimised."""
