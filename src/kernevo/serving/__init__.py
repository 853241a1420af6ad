"""A `Model` as users call it: the methods that estimators and loaded models share, and predictions for a file."""
