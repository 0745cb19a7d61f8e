"""The paper's studies, run on a grid of drives and methods."""
