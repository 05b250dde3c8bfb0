"""Runs the commands of the scenarios in e2e/clients, where driver_test.go describes them."""

import asyncio
import json
import ssl
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, cast

from nexcached import AsyncClient, Client, EntryOptions, UnavailableError

output = threading.Lock()


@dataclass
class Command:
    op: str
    id: int
    key: str
    value: str
    keys: list[str] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    tag: str | None = None
    prefix: str | None = None
    by: int = 1
    ttl: int = 0
    stale: int = 0
    lease: int = 10_000
    consistent: bool = False
    derive: bool = False
    nested: bool = False
    endings: "SimpleQueue[Command]" = field(default_factory=SimpleQueue)

    def emit(self, kind: str, value: object = None) -> None:
        with output:
            print(json.dumps({"kind": kind, "id": self.id, "value": value}), flush=True)

    @contextmanager
    def emitting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.emit("unavailable" if isinstance(error, UnavailableError) else "error", str(error))

    def call(self, client: Client | AsyncClient, load: Callable[..., Any]) -> object:
        ttl = self.ttl / 1000 or None
        options: EntryOptions = {"ttl": ttl, "tags": self.tags, "stale_while_revalidate": self.stale / 1000}
        if self.derive:
            options |= {"ttl": int, "tags": lambda value: [value]}
        match self.op:
            case "get":
                return client.get(self.key, touch=ttl, consistent=self.consistent)
            case "getMany":
                return client.get_many(self.keys, consistent=self.consistent)
            case "set":
                return client.set(self.key, self.value, **options)
            case "setMany":
                return client.set_many(self.values, **options)
            case "delete":
                return client.delete(*self.keys)
            case "incr":
                return client.incr(self.key, self.by, ttl=ttl)
            case "purge":
                return client.purge(tag=self.tag, prefix=self.prefix)
            case "getOrLoadMany":
                return client.get_or_load_many(self.keys, load, lease=self.lease / 1000, **options)
            case _:
                return client.get_or_load(self.key, load, lease=self.lease / 1000, **options)

    def load(self, keys: list[str] | None = None) -> object:
        self.emit("loading", keys)
        ending = self.endings.get()
        if ending.op == "fail":
            raise RuntimeError(ending.value)
        return ending.value if keys is None else ending.values

    def run(self, client: Client) -> None:
        with self.emitting_errors():
            self.emit("result", self.call(client, partial(self.call, client, self.load) if self.nested else self.load))

    async def run_async(self, client: AsyncClient) -> None:
        load = partial(asyncio.to_thread, self.load)
        with self.emitting_errors():
            result = self.call(client, partial(self.call, client, load) if self.nested else load)
            self.emit("result", await cast(Awaitable[object], result))


def main() -> None:
    config = json.loads(sys.argv[1])
    config["timeout"] /= 1000
    if "ca" in config:
        config["tls"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        config["tls"].load_verify_locations(cadata=config.pop("ca"))
    client, async_client = Client(**config), AsyncClient(**config)
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(200))  # each load waits on a thread for its ending
    threading.Thread(target=loop.run_forever, daemon=True).start()

    started: dict[int, Command] = {}
    for line in sys.stdin:
        command = Command(**json.loads(line))
        started.setdefault(command.id, command)
        if command.op in ("finish", "fail"):
            started[command.id].endings.put(command)
        elif sys.argv[2] == "asyncio":
            asyncio.run_coroutine_threadsafe(command.run_async(async_client), loop)
        else:
            threading.Thread(target=command.run, args=(client,), daemon=True).start()


if __name__ == "__main__":
    main()
