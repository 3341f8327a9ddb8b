"""Have the server at the socket argv[1] run Python's other arguments in this process's place.

It starts thousands of times, and importing `os`, `pathlib` and `socket` would treble its time.
"""

import _socket
import marshal
import posix
import sys

WORKER_SOCKET = 3

if __name__ == "__main__":
    count = WORKER_SOCKET + posix.access(f"/proc/self/fd/{WORKER_SOCKET}", posix.F_OK)
    descriptors = b"".join(number.to_bytes(4, sys.byteorder) for number in range(count))
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(sys.argv[1])
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
    connection.sendall(marshal.dumps((sys.argv[2:], posix.environ, posix.getcwd())))
    sys.exit(int(connection.recv(16)))
