"""What an APR network learns from, and its loss. `course.prepare` hands those to the trainer."""
