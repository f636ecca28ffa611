"""The `rain` example's FilterMapper function."""

from typing import Any

import tensorflow as tf


def label_dry_hours(windows: dict[str, Any]) -> tuple[dict[str, Any], tf.Tensor]:
    """Keeps windows whose last hour is dry, and labels those after which it rains."""
    features = dict(windows)
    features["rain"] = tf.reduce_any(features.pop("future_precip") > 0, axis=1)
    return features, windows["precip"][:, -1] == 0
