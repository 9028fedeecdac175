from hypothesis import HealthCheck, settings

pytest_plugins = ["ddp_repro.pytest_plugin.repros"]

# The `repro` fixture keeps nothing between examples, so they can share it.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
