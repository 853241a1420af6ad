"""Finding a kernel: one loop, one evaluator, a module for each method, executors and checkpoints."""
