"""Files in the folders that the user granted."""

from ._host import Err, files


def read_file(path: str) -> bytes:
    """Reads a file from the folder granted with `--allow-read`, or raises `OSError`."""
    try:
        return files.read(path)
    except Err as error:
        raise OSError(error.value) from None


def write_file(path: str, data: bytes) -> None:
    """Writes a file in the folder granted with `--allow-write`, or raises `OSError`."""
    try:
        files.write(path, data)
    except Err as error:
        raise OSError(error.value) from None
