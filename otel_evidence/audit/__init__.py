"""Answering an alarm or an audit: finding actions, setting runs aside, and acknowledging."""
