"""What changes a finished Site by localizing in it: updating and tuning."""
