"""Runs the examples on a page of the docs, in order, in the current folder.

An example is a `python` block, which must print just the `text` block after it, if there is one.
Or it is a `console` block: a command after `$`, and then what it prints. In both, `...` stands for
any text. A `python` or `yaml` block whose first line is a comment with a file's name is saved as
that file. A `serve` command runs until the page ends, on a free port. This file needs only the
standard library, so that it also runs as a script beside an installed wheel:
`python pages.py PAGE`.
"""

import contextlib
import doctest
import io
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_FILE = re.compile(r"# (\w+\.(?:py|yaml))\n")
_BLOCK = re.compile(
    r"^```(python|console|yaml(?=\n# \w+\.yaml\n))\n(.*?)^```\n(?:\n```text\n(.*?)^```)?",
    re.S | re.M,
)


class Example(NamedTuple):
    language: str
    code: str
    output: str


def examples_of(page):
    examples = []
    for language, code, output in _BLOCK.findall(Path(page).read_text()):
        if language == "console":
            code, _, output = code.removeprefix("$ ").partition("\n")
        examples.append(Example(language, code, output))
    return examples


def run(examples, names=()):
    """The Python examples share their variables, which begin as `names` and are returned."""
    names = {"__name__": "example", **dict(names)}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with contextlib.ExitStack() as servers:
        for language, *texts in examples:
            code, expected = (re.sub(r"(?<=--port |\.0\.0\.1:)8080", port, text) for text in texts)
            if file := _FILE.match(code):
                Path(file[1]).write_text(code)
                continue
            if code.startswith("tfx-sequences serve"):
                printed = servers.enter_context(_serving(code, expected.count("\n")))
            else:
                printed = _in_shell(code) if language == "console" else _in_python(code, names)
            matches = doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS)
            assert matches, f"{code}\nshould print\n{expected}\nbut printed\n{printed}"
    return names


def _in_python(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def _words(command):
    program, *arguments = shlex.split(command)
    return [Path(sys.executable).with_name(program), *arguments]


def _in_shell(command):
    return subprocess.check_output(_words(command), text=True, timeout=600)


@contextlib.contextmanager
def _serving(command, lines):
    """Yields a server's first lines, and in the end checks that SIGTERM ends it cleanly."""
    words = ["timeout", "--preserve-status", "600", *_words(command)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield "".join(server.stdout.readline() for _ in range(lines))
        finally:
            server.terminate()
    assert server.returncode == 0


if __name__ == "__main__":
    found = examples_of(sys.argv[1])
    assert found, "The page has no examples."
    run(found)
    print(f"The {len(found)} examples of {sys.argv[1]} print what it says.")
