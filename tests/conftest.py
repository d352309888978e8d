"""What every test shares. Models, tables and checks to import are in support/."""

from hypothesis import HealthCheck, settings

# Every run draws the same cases, and none fails because the machine was busy.
settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("repeatable")
