"""A Drive becomes a Site; the Site's file format."""
