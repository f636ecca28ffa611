"""The implementation of the Kubeflow bridge."""

from importlib import util

from tfx_sequences._src.errors import Error


def require_kfp() -> None:
    """Names the extra to install if kfp is missing. Call it before an import that needs kfp."""
    if util.find_spec("kfp") is None or util.find_spec("kfp.client") is None:
        raise Error('this needs kfp 2, which the "kubeflow" extra of tfx-sequences installs.')
