"""memoize, against the server at NEXCACHED_TEST_URL. `go test ./e2e/clients` starts one and runs this."""

import asyncio
import datetime
import inspect
import itertools
import os
import unittest

from nexcached import AsyncClient, Client

URL = os.environ["NEXCACHED_TEST_URL"]


class MemoizeTest(unittest.TestCase):
    def setUp(self) -> None:
        self.cache = self.enterContext(Client(URL, timeout=20))
        self.cache.purge(prefix="memoize/")
        self.runs = itertools.count(1)

    def test_a_call_is_cached_however_it_is_spelt(self) -> None:
        @self.cache.memoize(ttl=60, tags=lambda run: [f"run-{run}"])
        def price(item: str, size: int = 1) -> int:
            """A docstring."""
            return next(self.runs)

        self.assertEqual([price("a"), price("a", 1), price(size=1, item="a"), price("a", 2)], [1, 1, 1, 2])
        price.invalidate(item="a")
        self.assertEqual([price("a"), price("a", 2)], [3, 2])
        self.assertEqual(self.cache.purge(tag="run-2"), 1)
        self.assertEqual(price.__doc__, "A docstring.")

    def test_different_arguments_and_functions_are_kept_apart(self) -> None:
        @self.cache.memoize()
        def one(*args: object, **kwargs: object) -> int:
            return next(self.runs)

        @self.cache.memoize()
        def other(*args: object, **kwargs: object) -> int:
            return next(self.runs)

        day = datetime.date(2026, 1, 2)
        arguments = [1, "1", 1.0, True, None, "None", b"1", [1], (1,), {1}, {1: 1}, {"1": 1}, day, str(day), "a\n/../"]
        runs = [*map(one, arguments), one("a", "b"), one("a,b"), one("a','b"), one(a=1), other(1)]
        self.assertEqual(runs, list(range(1, len(runs) + 1)))
        self.assertEqual(one(a=1, b={2, 3}), one(b={3, 2}, a=1))

    def test_an_object_needs_a_key_function(self) -> None:
        class Shop:
            def __init__(self, name: str) -> None:
                self.name = name

            def total(self) -> str:
                return self.name

            unkeyed = self.cache.memoize()(total)
            keyed = self.cache.memoize(key=lambda shop: shop.name)(total)

        self.assertRaisesRegex(TypeError, "give it key=", Shop("a").unkeyed)
        self.assertEqual([Shop.keyed(Shop("a")), Shop.keyed(Shop("b"))], ["a", "b"])
        self.assertRaisesRegex(TypeError, "with a name", self.cache.memoize(), lambda: 1)

    def test_either_client_takes_either_kind_of_function(self) -> None:
        async def scenario(cache: Client | AsyncClient) -> list[int]:
            @cache.memoize()
            async def slow() -> int:
                return next(self.runs)

            @cache.memoize()
            def plain() -> int:
                return 0

            self.assertTrue(inspect.iscoroutinefunction(slow))
            runs = await asyncio.gather(slow(), slow())
            await slow.invalidate()
            if isinstance(cache, AsyncClient):
                async with cache:
                    return [*runs, plain()]
            return [*runs, plain()]

        self.assertEqual(asyncio.run(scenario(self.cache)), [1, 1, 0])
        self.assertEqual(asyncio.run(scenario(AsyncClient(URL, timeout=20))), [2, 2, 0])
