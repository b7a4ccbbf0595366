"""Writes docs/wit.md from the WIT package: `python tests/wit_reference.py`."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/wit.md"
NOTE = "This page is generated from [`wit/`](../wit) by `python tests/wit_reference.py`."


def prose(comments):
    text = "\n".join(line.removeprefix("///").removeprefix(" ") for line in comments)
    return re.sub(r"(?m)^#", "###", text)


def blocks(path):
    """Each top-level item as its comments, its first line and its body."""
    comments, lines = [], iter(path.read_text().splitlines())
    for line in lines:
        if line.startswith("///"):
            comments.append(line)
        elif line and not line.startswith("//"):
            yield comments, line, list(iter(lines.__next__, "}")) if line.endswith("{") else []
            comments = []


def items(body):
    """Each declaration of an interface as its comments and its lines."""
    comments, code = [], []
    for line in (line.removeprefix("    ") for line in body if line.strip()):
        (comments if line.startswith("//") and not code else code).append(line)
        if code and not line.startswith(" ") and line.endswith((";", "}")):
            yield [comment for comment in comments if comment.startswith("///")], code
            comments, code = [], []
    assert not code, code


def fenced(lines):
    return "\n".join(["```wit", *lines, "```"])


def reference():
    intro, rows, sections = [], [], []
    for path in sorted((ROOT / "wit").glob("*.wit"), key=lambda path: (path.name != "plugin.wit", path.name)):
        for comments, head, body in blocks(path):
            kind, name = head.split()[:2]
            if kind == "package":
                intro += [fenced([head]), prose(comments)] if comments else []
                continue
            summary = prose(comments).split("\n\n")[0].replace("\n", " ").split(". ")[0].removesuffix(".")
            rows.append(f"| [`{name}`](#{kind}-{name}) | {kind} | {summary} |")
            sections += [f"## {kind} `{name}`", prose(comments)]
            if kind == "world":
                sections.append(fenced(line.strip() for line in body if line))
                continue
            for about, code in items(body):
                sections += [fenced(code), prose(about)]
    table = "\n".join(["| Name | Kind | For |", "|---|---|---|", *rows])
    return "\n\n".join(filter(None, ["# The WIT package", NOTE, *intro, table, *sections])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
