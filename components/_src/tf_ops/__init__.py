"""What a window, a resample and a normalisation are."""
