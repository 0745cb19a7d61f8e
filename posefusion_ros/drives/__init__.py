"""Bags, dataset folders and calibration files, read into one Drive type."""
