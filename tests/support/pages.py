"""Runs the examples on a page of the docs, in order, in the current folder.

An example is a `python` block, which must print just the `text` block after it, if there is one.
Or it is a `console` block: a command after `$`, and then what it prints. In both, `...` stands for
any text. A `python` or `yaml` block whose first line is a comment with a file's name is saved as
that file. This file needs only the standard library, so that it also runs as a script beside an
installed wheel: `python pages.py PAGE`.
"""

import contextlib
import doctest
import io
import re
import shlex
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
    for language, code, expected in examples:
        if file := _FILE.match(code):
            Path(file[1]).write_text(code)
            continue
        printed = _in_shell(code) if language == "console" else _in_python(code, names)
        matches = doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS)
        assert matches, f"{code}\nshould print\n{expected}\nbut printed\n{printed}"
    return names


def _in_python(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def _in_shell(command):
    program, *arguments = shlex.split(command)
    program = Path(sys.executable).with_name(program)
    return subprocess.check_output([program, *arguments], text=True, timeout=600)


if __name__ == "__main__":
    found = examples_of(sys.argv[1])
    assert found, "The page has no examples."
    run(found)
    print(f"The {len(found)} examples of {sys.argv[1]} print what it says.")
