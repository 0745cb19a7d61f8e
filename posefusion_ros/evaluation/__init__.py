"""Metrics and reports, and the runs that are measured with them."""
