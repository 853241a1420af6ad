"""How sure a model is of a row: intervals and sets of classes."""
