"""`why`, `eval` and `tune`: they run the real pipeline with overrides, and read its traces."""
