from tests.cli.running import loans, run  # noqa: F401
