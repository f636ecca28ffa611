"""Reads the file for the `submit` command, and hands it to the Kubeflow bridge."""

import argparse
from pathlib import Path

from tfx_sequences._src.errors import OptionError
from tfx_sequences.kubeflow._src import require_kfp
from tfx_sequences.pipeline._src.cli.terminal import pairs, say
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml_documents


def main(arguments: argparse.Namespace) -> int:
    file = Path(arguments.file)
    try:
        documents = parse_yaml_documents(file.read_bytes())
    except OSError as error:
        raise OptionError(f"{file} cannot be read ({error.strerror}).") from None
    except OptionError as error:
        message = f"{file} is not a compiled pipeline: {error} Run `compile` first."
        raise OptionError(message) from None
    require_kfp()
    from tfx_sequences.kubeflow._src.submit import submit

    return submit(arguments, documents, pairs("--param", arguments.param), say)
