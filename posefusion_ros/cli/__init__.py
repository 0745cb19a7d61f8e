"""The posefusion command."""
