"""What turns flow-gru's unit into metres."""
