"""What the witnesses of SQLite and PostgreSQL share."""
