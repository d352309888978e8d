"""What every test shares. Models, tables and checks to import are in support/."""

import os

from hypothesis import HealthCheck, settings

# Set before any library starts its threads. On such small inputs they would mostly spin, idle.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Every run draws the same cases, and none fails because the machine was busy.
settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("repeatable")
