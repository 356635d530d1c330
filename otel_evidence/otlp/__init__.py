"""OTLP itself: its encodings, a receiver, export, and the variables that configure it."""
