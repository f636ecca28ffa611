"""What all components share. Of the code under `_src`, only this imports TFX."""
