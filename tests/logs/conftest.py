from tests.services.collector import collector_binary, new_collector

__all__ = ["collector_binary", "new_collector"]
