"""What every network shares: its file, its device and rotations in torch."""
