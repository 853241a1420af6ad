"""Functions of a `Model`: reasons, terms, intervals, drift, compression and export. None needs scikit-learn."""
