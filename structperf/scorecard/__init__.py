"""The search for a points card: its bins, its conditions and their whole-number points."""
