"""A fitted model, and the schema by which it reads rows. Nothing here imports scikit-learn."""
