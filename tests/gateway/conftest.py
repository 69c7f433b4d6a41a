from tests.integrations.conftest import upstream

__all__ = ["upstream"]
