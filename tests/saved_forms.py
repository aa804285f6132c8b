"""Tables as people and spreadsheets save them."""

import re

SAVED_AS = {
    "semicolons and decimal commas": lambda text: re.sub(
        r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")
    ),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "title and blank rows": lambda text: "Cell 3, Monday\n\n" + text.replace("\n", "\n,,,\n"),
    "upper-case header": lambda text: re.sub(r"^.*", lambda line: line[0].upper(), text),
    "backslashes": lambda text: text.replace("/", "\\"),
    "reversed and extra columns": lambda text: "\n".join(
        ", ".join(["note", *line.split(",")[::-1]]) for line in text.splitlines()
    ),
}


def edit(file, change):
    file.write_text(change(file.read_text("utf-8")), "utf-8")
