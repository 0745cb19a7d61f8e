"""Text tables of times and poses, as programs and people save them."""
