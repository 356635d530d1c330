"""Reads spans from files, Jaeger and Tempo."""
