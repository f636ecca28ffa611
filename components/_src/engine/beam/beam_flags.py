"""Reads Beam's pipeline arguments, and adds defaults for those that the user has not given."""

from collections.abc import Sequence

LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def argument(arguments: Sequence[str], name: str) -> str | None:
    """Returns the last value given as `--name=value` or as `--name value`."""
    value = None
    for this, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, equals, rest = this.partition("=")
        if flag == f"--{name}":
            value = rest if equals else following
    return value


def _runner(arguments: Sequence[str]) -> str:
    return (argument(arguments, "runner") or LOCAL_RUNNER).rpartition(".")[2].lower()


def ships_code(arguments: Sequence[str]) -> bool:
    """Returns whether the runner sends packages to its workers."""
    return not _runner(arguments).startswith(("fnapi", "direct", "dask", "bundlebased"))


def is_dask(arguments: Sequence[str]) -> bool:
    return _runner(arguments).startswith("dask")


def threads(arguments: Sequence[str], cores: int) -> int:
    """Returns the number of threads for each worker, which is 1 if the user chose the workers."""
    chosen = is_dask(arguments) or argument(arguments, "direct_num_workers")
    return 1 if chosen else cores


def with_defaults(arguments: Sequence[str]) -> list[str]:
    # Beam's own default runner tries to download a program first.
    defaults = {"runner": LOCAL_RUNNER}
    if is_dask(arguments) and not argument(arguments, "dask_npartitions"):
        defaults["dask_partition_size"] = "1"  # Otherwise up to 128 files go to one worker.
    added = [f"--{k}={v}" for k, v in defaults.items() if argument(arguments, k) is None]
    return [*arguments, *added]


def with_image(arguments: Sequence[str], image: str) -> list[str]:
    """Gives the workers an image, unless one is named.

    Dataflow reads `--sdk_container_image`, and so does TFX, to learn that it need not package
    itself. Flink, Spark and the other portable runners read only `--environment_config`.
    """
    named = argument(arguments, "sdk_container_image")
    named = named or argument(arguments, "worker_harness_container_image")
    added = [] if named else [f"--sdk_container_image={image}"]
    is_portable = ships_code(arguments) and "dataflow" not in _runner(arguments)
    if is_portable and _lacks_docker_image(arguments):
        added.append(f"--environment_config={named or image}")
    return [*arguments, *added]


def _lacks_docker_image(arguments: Sequence[str]) -> bool:
    """In environments other than Docker, `--environment_config` is a command or an address."""
    in_docker = argument(arguments, "environment_type") in (None, "DOCKER", "beam:env:docker:v1")
    configured = argument(arguments, "environment_config") is not None
    in_an_option = any("docker_container_image=" in word for word in arguments)
    return in_docker and not configured and not in_an_option


def has_remote_workers(arguments: Sequence[str]) -> bool:
    return ships_code(arguments) or argument(arguments, "dask_client_address") is not None
