"""Makes a user's text, such as a file name, safe to pass on."""


def encodable(text: str) -> str:
    """Arrow and protobuf refuse the stand-ins that Python puts in a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """With escapes for all that could drive a terminal, or break a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def name_text(name: bytes) -> str:
    """A file's name as text. Unlike `os.fsdecode`, it gives the same labels and groups in every locale."""
    return name.decode(errors="surrogateescape")


def name_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
