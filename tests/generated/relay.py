"""Pass libnomp's requests from descriptor 3 to the descriptor in argv[1], and the replies back."""

import os
import sys


def pass_on(source, target):
    """A message comes after its size in eight bytes."""
    if size := source.read(8):
        target.write(size + source.read(int.from_bytes(size, sys.byteorder)))
        target.flush()
    return size


if __name__ == "__main__":
    with (
        os.fdopen(3, "rb") as requests,
        os.fdopen(3, "wb", closefd=False) as to_program,
        os.fdopen(int(sys.argv[1]), "rb") as replies,
        os.fdopen(replies.fileno(), "wb", closefd=False) as to_worker,
    ):
        while pass_on(requests, to_worker) and pass_on(replies, to_program):
            pass
