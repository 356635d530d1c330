from tests.services.collector import collector_binary, go_judge, judge_binary, new_collector

__all__ = ["collector_binary", "go_judge", "judge_binary", "new_collector"]
