"""Jobs and the code that runs them, shared by planning, executors and workers."""
