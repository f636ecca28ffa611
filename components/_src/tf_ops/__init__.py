"""The rules of windowing, resampling and normalising, which every API shares."""
