"""Sends canaries through a real pipeline, and finds what it did to them."""
