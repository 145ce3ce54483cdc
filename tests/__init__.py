from tests import services

__all__ = ["services"]
