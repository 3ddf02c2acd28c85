"""Spells out the characters that a terminal would obey or hide. No I/O."""


def printable(text: str) -> str:
    """For what the user must judge, such as a command: nothing is dropped or left invisible."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def one_line(value: object) -> str:
    return printable(str(value)).replace("\n", "\\n")
