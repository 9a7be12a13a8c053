"""scikit-learn estimators: they check input, pick the parts and hold the result."""
