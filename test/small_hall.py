"""The simulated site that most tests share."""

SMALL_HALL = {"site_seed": 1, "layout": "hall", "size": 14.0}
