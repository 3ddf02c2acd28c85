"""A TCP relay before a loopback server, whose links can be cut, stalled or left half open."""

import asyncio
import contextlib


class Relay:
    def __init__(self, port):
        self._port = port
        self._links = {}  # each one's task: its two writers, and whether it passes data on
        self._flowing = asyncio.Event()
        self._flowing.set()
        self.refusing = False
        self.connections = 0
        self.on_data = lambda to_server: None

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        self.resume()

    def cut(self, *, refuse=False):
        """Resets every link. With `refuse`, new ones fail until `resume`."""
        self.refusing = refuse
        for link in self._links.values():
            for writer in link["writers"]:
                writer.transport.abort()

    def stall(self):
        """Holds all data back until `resume`."""
        self._flowing.clear()

    def blackhole(self):
        """The present links stay open and swallow all data; new ones work."""
        for link in self._links.values():
            link["passes"] = False

    def resume(self):
        self.refusing = False
        self._flowing.set()

    async def _serve(self, reader, writer):
        link = self._links[asyncio.current_task()] = {"writers": [writer], "passes": True}
        try:
            if not self.refusing:
                theirs, upstream = await asyncio.open_connection("127.0.0.1", self._port)
                link["writers"].append(upstream)
                self.connections += 1
                await asyncio.gather(
                    self._pump(reader, upstream, link, True),
                    self._pump(theirs, writer, link, False),
                )
        except OSError:
            pass  # the server is down, which the client learns from the reset
        finally:
            for end in self._links.pop(asyncio.current_task())["writers"]:
                end.transport.abort()

    async def _pump(self, reader, writer, link, to_server):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                if link["passes"] and not writer.is_closing():
                    writer.write(data)
                    await writer.drain()
                    self.on_data(to_server)
        if link["passes"]:
            writer.close()
