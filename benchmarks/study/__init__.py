"""The paper's experimental study: `python -m benchmarks.study --help`, and docs/study.md."""
