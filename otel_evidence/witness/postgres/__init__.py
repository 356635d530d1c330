"""The witness of PostgreSQL, and its clients."""
