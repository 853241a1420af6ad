"""Given a kernel, fit: the training data, Gram rows, the solvers, calibration, and fits beyond memory."""
