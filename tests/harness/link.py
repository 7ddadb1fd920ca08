import contextlib
import socket
import threading
import time


class Link:
    """A TCP relay on loopback that can be slowed, frozen or cut."""

    def __init__(self, port):
        self.target, self.delay, self._sockets = port, 0, []
        self.refuses, self.frozen = False, False
        self.cut_after = None
        """Bytes that, once a client has sent them on, cut its connection before the answer. It happens once."""
        self.cut_before = None
        """The same, but the bytes never arrive."""
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        _close(self._server)

    def cut(self):
        """End every connection, and refuse new ones until `mend`."""
        self.refuses = True
        while self._sockets:
            _close(self._sockets.pop())

    def mend(self):
        self.refuses = self.frozen = False

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._server.accept()
                try:
                    if self.refuses:
                        raise ConnectionRefusedError
                    upstream = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    client.close()
                    continue
                self._sockets += [client, upstream]
                for source, sink in (client, upstream), (upstream, client):
                    threading.Thread(target=self._relay, args=(source, sink, source is client), daemon=True).start()

    def _relay(self, source, sink, is_request):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                time.sleep(self.delay)
                while self.frozen and not self.refuses:
                    time.sleep(0.01)
                if is_request and (mark := self.cut_before) and mark in data:
                    self.cut_before = None
                    break
                if is_request and (mark := self.cut_after) and mark in data:
                    self.cut_after = None
                    source.shutdown(socket.SHUT_WR)
                    sink.sendall(data)
                    time.sleep(0.3)
                    break
                sink.sendall(data)
        _close(source)
        _close(sink)


def _close(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
