"""Statistics and timings, and their way to the console, TensorBoard and plug-ins."""
