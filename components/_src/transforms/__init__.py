"""Each component's work, as stages over blocks. Nothing here imports Beam or TFX."""
