"""The witness of SQLite, and its client."""
