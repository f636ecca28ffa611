"""The `tfx-sequences` command. Each subcommand is imported only when it runs."""

import argparse
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Literal, get_args

from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import exit_status
from tfx_sequences._version import __version__

# The values of two of `init`'s flags.
Absent = Literal["zero", "unknown"]
Repeats = Literal["drop", "sum", "mean"]

# These are reported as one message, without a traceback.
_USER_ERRORS = (Error, OSError)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    from tfx_sequences.pipeline._src.cli.terminal import hold_stderr, printable

    os.environ.setdefault("NO_GCE_CHECK", "true")
    try:
        with hold_stderr(expected=(*_USER_ERRORS, KeyboardInterrupt)):
            return importlib.import_module(arguments.module).main(arguments) or 0
    except KeyboardInterrupt as interrupt:
        return exit_status(interrupt)
    except BrokenPipeError:  # Such as `| head`.
        _drop_output()
        return 0
    except _USER_ERRORS as error:
        print(f"error: {printable(_described(error))}", file=sys.stderr)
    except Exception:  # Python's own status would be 1, which means that a model is not blessed.
        traceback.print_exc()
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it ends, and then change the status.
        _drop_output()
    return 2


def _described(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."


def _drop_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfx-sequences", description="From a table of readings to a served model, with TFX."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text[0].upper() + text[1:] + ".")
        added.set_defaults(module=f"{__name__}.{name}")
        return added

    def config(of: argparse.ArgumentParser, required: bool = True) -> None:
        choice = of.add_mutually_exclusive_group(required=required)
        choice.add_argument("config", nargs="?", metavar="CONFIG", help="a pipeline's YAML file")
        choice.add_argument("--example", metavar="NAME", help="rain or temperature")

    def output_dir(of: argparse.ArgumentParser) -> None:
        of.add_argument("--output-dir", metavar="DIR", help="the run's folder (output/<name>)")

    def repeatable(of: argparse.ArgumentParser, flag: str, metavar: str, text: str) -> None:
        of.add_argument(flag, action="append", default=[], metavar=metavar, help=text)

    init = command("init", "write a commented config for a table, and check it on the rows")
    init.add_argument("data", metavar="DATA", help="a table, or a folder of them")
    init.add_argument("--output", metavar="FILE", help="where to write it (<name>.yaml)")
    text = "what tells sequences apart: columns, `file` for the files' names, or `none`"
    repeatable(init, "--key", "COLUMNS", text)
    text = "the column that orders the rows, or its parts, such as Date,Clock"
    repeatable(init, "--time", "COLUMNS", text)
    task = init.add_mutually_exclusive_group()
    task.add_argument("--target", metavar="COLUMN", help="the numbers to forecast")
    task.add_argument("--label", metavar="COLUMN", help="the classes to predict")
    init.add_argument("--horizon", metavar="N", help="how far to look ahead: rows, or as in 14d")
    repeatable(init, "--known", "COLUMNS", "inputs whose later values are known, such as prices")
    init.add_argument(
        "--quantiles",
        nargs="?",
        const="0.1,0.9",
        metavar="LEVELS",
        help="also forecast these quantiles (0.1,0.9)",
    )
    init.add_argument(
        "--absent", choices=get_args(Absent), help="the target's value in steps without a row"
    )
    init.add_argument(
        "--repeats",
        choices=get_args(Repeats),
        help="for rows that repeat another: drop copies, or take each step's sum or mean",
    )
    text = "an option of TableExampleGen, such as day_first=true; lists and dicts as YAML"
    repeatable(init, "--option", "KEY=VALUE", text)

    run = command("run", "run a pipeline on this machine; exits 1 if nothing is pushed")
    config(run)
    output_dir(run)
    run.add_argument("--no-cache", action="store_true", help="run every step anew")

    backtest = command("backtest", "train at several times in the past, and score on what followed")
    config(backtest)
    backtest.add_argument("--folds", type=int, default=3, metavar="N", help="how many times (3)")
    output_dir(backtest)

    show = command("show", "print an artifact's splits, features and first examples")
    show.add_argument("path", metavar="PATH", help="an Examples folder, or a report's")
    show.add_argument("--examples", type=int, default=3, metavar="N", help="for each split (3)")

    predict = command("predict", "apply the pushed model to each sequence's newest rows, as CSV")
    config(predict, required=False)
    predict.add_argument("table", metavar="TABLE", help="recent rows, with the training columns")
    predict.add_argument(
        "--model",
        metavar="DIR",
        help="a SavedModel (the last one pushed); with its recipe, it needs no CONFIG",
    )
    repeatable(predict, "--other", "TABLE", "the table of each join that gives an input, in order")
    predict.add_argument("--long", action="store_true", help="a row for each key, time and target")
    predict.add_argument("--top-k", type=int, metavar="K", help="a row for each likeliest class")
    predict.add_argument("--all", action="store_true", help="every window, not only the newest")
    predict.add_argument("--max-age", metavar="AGE", help="name sequences that are older, as in 2h")
    predict.add_argument("--now", metavar="TIME", help="for --max-age (the present)")
    output_dir(predict)

    serve = command("serve", "answer requests for predictions over HTTP, as KServe's V1 protocol")
    serve.add_argument("model_dir", metavar="MODEL_DIR", help="a model, or a folder of versions")
    serve.add_argument("--name", required=True, help="the model's name in /v1/models/NAME")
    serve.add_argument("--port", type=int, default=8080, help="0 takes any free one (8080)")
    serve.add_argument("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    serve.add_argument(
        "--max-request-mb", type=int, default=16, metavar="N", help="the largest body (16)"
    )

    compile_ = command("compile", "compile a pipeline for Kubeflow Pipelines or Vertex AI")
    config(compile_)
    compile_.add_argument("--backend", choices=["kfp", "vertex"], required=True)
    compile_.add_argument("--image", required=True, help="an image with this package in it")
    compile_.add_argument("--gpus", type=int, default=0, metavar="N", help="for the Trainer (0)")
    text = "where minio:// leads; before KFP 2.15, pass http://minio-service.kubeflow:9000"
    compile_.add_argument("--object-store", metavar="URL", help=text)
    compile_.add_argument("--output", required=True, metavar="FILE", help="the YAML file to write")

    submit = command("submit", "upload a compiled pipeline to Kubeflow and start it")
    submit.add_argument("file", metavar="FILE", help="what `compile --backend kfp` wrote")
    submit.add_argument("--host", required=True, metavar="URL", help="the Pipelines API")
    submit.add_argument("--namespace", help="your profile, on a cluster with several users")
    submit.add_argument("--experiment", default="Default", metavar="NAME")
    submit.add_argument("--pipeline-root", metavar="URI", help="for artifacts (the file's)")
    submit.add_argument("--service-account", metavar="NAME", help="that the run's pods run as")
    submit.add_argument("--no-cache", action="store_true", help="run every step anew")
    submit.add_argument(
        "--token-file", metavar="FILE", help="a bearer token; or set KFP_TOKEN or KFP_COOKIES"
    )
    submit.add_argument("--ca-bundle", metavar="FILE", help="PEM certificates to trust for --host")
    repeatable(submit, "--param", "KEY=VALUE", "a run parameter")
    submit.add_argument(
        "--wait", action="store_true", help="exit 1 unless the run succeeds; Ctrl-C ends the run"
    )
    submit.add_argument("--timeout", type=int, metavar="SECONDS", help="for --wait (a day)")
    return parser
