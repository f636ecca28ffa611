"""Compiles any TFX pipeline so that it runs on Kubeflow Pipelines v2, or on Vertex AI."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfx_sequences.kubeflow._src.compiler import KubeflowDagRunner, KubeflowDagRunnerConfig

__all__ = ["KubeflowDagRunner", "KubeflowDagRunnerConfig"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `submit` and each pod do without the compiler."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfx_sequences.kubeflow._src import compiler

    return getattr(compiler, name)
