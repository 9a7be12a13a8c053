"""Data files: from CSV, Parquet or SVM-light to the features that a model sees."""
