from support.health_fixtures import _no_second_process, snapshot, versions  # noqa: F401
