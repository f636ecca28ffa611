"""Defaults for Beam's arguments. A user's own always win."""

from collections.abc import Sequence

LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def argument(arguments: Sequence[str], name: str) -> str | None:
    """The value given for `--name`, in either spelling."""
    value = None
    for this, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, equals, rest = this.partition("=")
        if flag == f"--{name}":
            value = rest if equals else following
    return value


def _runner(arguments: Sequence[str]) -> str:
    return (argument(arguments, "runner") or LOCAL_RUNNER).rpartition(".")[2].lower()


def ships_code(arguments: Sequence[str]) -> bool:
    """Whether the runner sends packages to its workers."""
    return not _runner(arguments).startswith(("fnapi", "direct", "dask", "bundlebased"))


def with_defaults(arguments: Sequence[str]) -> list[str]:
    # Beam's own default runner tries to download a program first.
    defaults = {"runner": LOCAL_RUNNER}
    if _runner(arguments).startswith("dask") and not argument(arguments, "dask_npartitions"):
        defaults["dask_partition_size"] = "1"  # Else up to 128 files go to one worker.
    added = [f"--{k}={v}" for k, v in defaults.items() if argument(arguments, k) is None]
    return [*arguments, *added]


def with_image(arguments: Sequence[str], image: str) -> list[str]:
    """Gives the workers an image, unless one is named."""
    named = argument(arguments, "sdk_container_image") is not None
    return [*arguments, *([] if named else [f"--sdk_container_image={image}"])]


def has_remote_workers(arguments: Sequence[str]) -> bool:
    return ships_code(arguments) or argument(arguments, "dask_client_address") is not None
