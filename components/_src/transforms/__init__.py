"""Each component's work, as stages over blocks. None imports Beam or TFX."""
