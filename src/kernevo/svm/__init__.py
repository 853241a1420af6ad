"""Given a kernel, fit: Gram rows, the solver, classes, calibration, and fits beyond memory."""
