"""Model files: versioned JSON that holds no code."""
