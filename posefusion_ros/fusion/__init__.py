"""Recurrent fusion of absolute and relative poses."""
