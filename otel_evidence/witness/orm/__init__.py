"""Makes SQLAlchemy and Django send the token."""
