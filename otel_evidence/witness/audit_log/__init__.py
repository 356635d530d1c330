"""The witness of audit logs, in JSON or CSV."""
