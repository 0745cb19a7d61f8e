"""What `drives.checks` holds the reference poses and the calibration against: the images themselves."""
