"""The default fusion: a Kalman filter whose noise levels come from a network, and the rules around it."""
