"""What only the Python client does. The scenarios that all clients share are in e2e/clients, which also runs this."""

import asyncio
import hashlib
import math
import os
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from nexcached import BYTES, AsyncClient, Client, stored_key

URL = os.environ["NEXCACHED_TEST_URL"]


class ClientTest(unittest.TestCase):
    def test_a_lone_surrogate_is_hashed_as_its_three_bytes(self) -> None:
        self.assertEqual(stored_key("a\ud800"), "a#sha256:" + hashlib.sha256(b"a\xed\xa0\x80").hexdigest())

    def test_bytes_come_back_unchanged(self) -> None:
        values = {"bytes/binary": b"\xff\xfe\x00", "bytes/text": "\ufeffé".encode(), "bytes/empty": b""}
        with Client(URL, codec=BYTES) as cache:
            for key, value in values.items():
                cache.set(key, value, ttl=math.inf, stale_while_revalidate=timedelta(minutes=1))
                self.assertEqual(cache.get(key), value)
            cache.delete(*values)
            cache.set_many(values)
            self.assertEqual(cache.get_many(values), values)

    def test_mistakes_are_refused(self) -> None:
        for url in ["127.0.0.1:7070", "redis://localhost", "http://localhost/keys", "http://me:secret@localhost"]:
            self.assertRaisesRegex(ValueError, "the URL must be", Client, url)
        self.assertRaisesRegex(ValueError, "line break", Client, URL, token="secret\n")
        cache = Client(URL)
        self.assertRaisesRegex(TypeError, "not one string", cache.set, "k", 1, tags="users")
        self.assertRaisesRegex(TypeError, "not one string", cache.get_many, "key")
        self.assertRaisesRegex(TypeError, "a tag, a prefix or both", cache.purge)
        self.assertRaisesRegex(TypeError, "'tag'", cache.set, "k", 1, tag="users")
        with cache:
            self.assertRaisesRegex(TypeError, "must return a dict", cache.get_or_load_many, ["rows/1"], lambda _: [1])

    def test_parent_and_child_read_their_own_replies(self) -> None:
        with Client(URL, timeout=20) as cache:
            cache.set("parent", "parent")
            cache.set("child", "child")
            child = os.fork()
            name, own_replies = "parent" if child else "child", False
            try:
                own_replies = all(cache.get(name) == name for _ in range(500))
            finally:
                if not child:
                    os._exit(0 if own_replies else 1)
            self.assertEqual((own_replies, os.waitpid(child, 0)[1]), (True, 0))

    def test_many_event_loops_leave_no_connection_open(self) -> None:
        cache = AsyncClient(URL, timeout=20)
        open_files = len(os.listdir("/dev/fd"))
        with ThreadPoolExecutor(4) as pool:
            counts = list(pool.map(lambda _: asyncio.run(cache.incr("loops")), range(20)))
        self.assertEqual(sorted(counts), list(range(1, 21)))
        self.assertLessEqual(len(os.listdir("/dev/fd")), open_files)

    def test_more_tasks_at_once_than_the_server_takes_connections(self) -> None:
        async def burst() -> list[int]:
            async with AsyncClient(URL, timeout=20) as cache:
                return await asyncio.gather(*(cache.incr("burst") for _ in range(2000)))

        self.assertEqual(len(set(asyncio.run(burst()))), 2000)

    def test_a_cancelled_load_gives_up_its_lease(self) -> None:
        async def scenario() -> object:
            loading = asyncio.Event()

            async def hang() -> None:
                loading.set()
                await asyncio.Event().wait()

            async with AsyncClient(URL) as cache, asyncio.timeout(45):
                holder = asyncio.create_task(cache.get_or_load("cancelled", hang, lease=300))
                holder.add_done_callback(lambda _: loading.set())
                await loading.wait()
                holder.cancel()
                return await cache.get_or_load("cancelled", lambda: asyncio.sleep(0, (1, 2)), lease=300)

        self.assertEqual(asyncio.run(scenario()), [1, 2])  # a list, as a hit will be

    def test_a_caller_cancelled_at_any_moment_leaves_no_lease(self) -> None:
        async def rows(keys: list[str]) -> dict[str, str]:
            return dict.fromkeys(keys, "value")

        async def scenario() -> None:
            async with (
                AsyncClient(URL, timeout=20) as cache,
                AsyncClient(URL, timeout=20) as other,
                asyncio.timeout(45),
            ):
                for steps in range(40):
                    one, many = f"moment/one/{steps}", f"moment/many/{steps}"
                    callers = asyncio.gather(
                        cache.get_or_load(one, lambda: asyncio.sleep(0, "value"), lease=300),
                        cache.get_or_load_many([many], rows, lease=300),
                        return_exceptions=True,
                    )
                    for _ in range(steps):
                        await asyncio.sleep(0)
                    callers.cancel()
                    await asyncio.gather(callers, return_exceptions=True)
                    for client in other, cache:
                        self.assertEqual(len(await client.get_or_load_many([one, many], rows, lease=300)), 2)

        with self.assertNoLogs():
            asyncio.run(scenario())

    def test_a_busy_loop_is_no_outage(self) -> None:
        async def scenario() -> object:
            async with AsyncClient(URL) as cache:
                call = asyncio.create_task(cache.get_or_load("busy", lambda: asyncio.sleep(0, 1)))
                for _ in range(3):  # until it is connecting
                    await asyncio.sleep(0)
                time.sleep(1.2)  # noqa: ASYNC251
                await call
                return await cache.get("busy")

        with self.assertNoLogs():
            self.assertEqual(asyncio.run(scenario()), 1)

    def test_a_read_can_spare_the_loader(self) -> None:
        with Client(os.environ["NEXCACHED_TEST_LOADING_URL"], timeout=20) as cache:
            self.assertEqual([cache.get("a", load=False), cache.get_many(["a"], load=False)], [None, {}])
            self.assertEqual(cache.get("a"), "loaded")
