"""Benchmarks and the rerun of the paper's study. Run them from the repository root."""
