"""What a fusion model learns from, and its loss. `course.prepare` hands those to the trainer."""
