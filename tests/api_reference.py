"""The table of methods in docs/python-api.md. Run this file to write it again."""

import inspect
import re

from aggregator import Memory
from aggregator.reader import Reader
from samples import REPOSITORY

PAGE = REPOSITORY / "docs" / "python-api.md"
_TABLE = re.compile(r"\| Method \|.*\n(?:\|.*\n)+")


def _row(method):
    _, *parameters = inspect.signature(method).parameters.values()
    bare = inspect.Signature([one.replace(annotation=one.empty) for one in parameters])
    about = inspect.getdoc(method).partition("\n\n")[0].replace("\n", " ").replace("|", "\\|")
    return f"| `{method.__name__}{bare}` | {about} |\n"


def current_page():
    rows = [
        _row(method)
        for name, method in (vars(Reader) | vars(Memory)).items()
        if inspect.isfunction(method) and not name.startswith("_")
    ]
    table = "| Method | What it gives or does |\n|---|---|\n" + "".join(rows)
    return _TABLE.sub(lambda _: table, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
