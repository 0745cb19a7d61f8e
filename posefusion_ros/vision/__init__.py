"""What is found in one image: corners, features and patches."""
