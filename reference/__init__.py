"""Generates the reference pages of docs/ from the product itself."""
