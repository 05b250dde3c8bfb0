"""Django on the backend, against the server at NEXCACHED_TEST_URL. `go test ./e2e/clients` starts one and runs this."""

import asyncio
import itertools
import os
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import django
from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.cache import cache, caches
from django.http import HttpRequest, HttpResponse
from django.test import Client
from django.urls import path
from django.views.decorators.cache import cache_page

from nexcached import Client as CacheClient
from nexcached._http import Reply

URL = os.environ["NEXCACHED_TEST_URL"]
BACKEND = {"BACKEND": "nexcached.django.NexcachedCache", "LOCATION": URL, "OPTIONS": {"timeout": 20}}
settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    CACHES={
        "default": BACKEND,
        "other": BACKEND | {"KEY_PREFIX": "other"},
        "loading": BACKEND | {"LOCATION": os.environ["NEXCACHED_TEST_LOADING_URL"]},
    },
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
)
django.setup()

renders = itertools.count()


def visit(request: HttpRequest) -> HttpResponse:
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(str(request.session["visits"]))


def log_out(request: HttpRequest) -> HttpResponse:
    request.session.flush()
    return HttpResponse()


urlpatterns = [
    path("visit", visit),
    path("log-out", log_out),
    path("page", cache_page(60)(lambda _: HttpResponse(str(next(renders))))),
]


class DjangoTest(unittest.TestCase):
    def setUp(self) -> None:
        cache.clear()

    def test_sessions(self) -> None:
        ada, grace = Client(), Client()
        self.assertEqual([user.get("/visit").content for user in (ada, ada, grace)], [b"1", b"2", b"1"])
        stolen = ada.cookies["sessionid"].value
        ada.get("/log-out")
        grace.cookies["sessionid"] = stolen
        self.assertEqual(grace.get("/visit").content, b"1")

    def test_cache_page(self) -> None:
        first = Client().get("/page").content
        self.assertEqual(Client().get("/page").content, first)
        self.assertNotEqual(Client().get("/page?other").content, first)
        cache.clear()
        self.assertNotEqual(Client().get("/page").content, first)

    def test_values_keep_their_types(self) -> None:
        values = {"none": None, "bool": True, "int": -7, "huge": 10**30, "digits": "7", "a/../set": {b"\xff"}}
        cache.set_many(values)
        self.assertEqual(repr(cache.get_many([*values, "absent"])), repr(values))
        self.assertIsNone(cache.get("none", "default"))
        self.assertEqual(cache.get("absent", "default"), "default")

    def test_add_touch_and_delete(self) -> None:
        self.assertEqual([cache.add("k", 1, None), cache.add("k", 2), cache.get("k")], [True, False, 1])
        self.assertEqual([cache.touch("k", 5), cache.touch("absent")], [True, False])
        self.assertEqual([cache.delete("k"), cache.delete("k")], [True, False])

    def test_a_timeout_of_zero_expires_at_once(self) -> None:
        cache.set_many({"set": 1, "touched": 1})
        cache.set("set", 2, 0)
        cache.touch("touched", 0)
        cache.add("added", 1, 0)
        self.assertEqual(cache.get_or_set("loaded", lambda: 1, 0), 1)
        self.assertEqual(cache.get_many(["set", "touched", "added", "loaded"]), {})

    def test_counters_are_atomic(self) -> None:
        async def add_twenty() -> None:
            await asyncio.gather(*(cache.aincr("n") for _ in range(20)))

        self.assertRaises(ValueError, cache.incr, "n")
        cache.set("n", 0)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: cache.incr("n"), range(80)))
        asyncio.run(add_twenty())
        self.assertEqual(cache.decr("n", 10), 90)

    def test_clear_spares_other_keys(self) -> None:
        with CacheClient(URL) as client:
            client.set("mine", 1)
            caches["other"].set("k", 2)
            cache.set("k", 3)
            cache.clear()
            self.assertEqual([client.get("mine"), caches["other"].get("k"), cache.get("k")], [1, 2, None])

    def test_a_delete_during_get_or_set_wins(self) -> None:
        def load() -> str:
            cache.delete("k")
            return "old"

        self.assertEqual(cache.get_or_set("k", load), "old")
        self.assertEqual(asyncio.run(cache.aget_or_set("k", load)), "old")
        self.assertEqual([cache.get_or_set("k", lambda: "new"), cache.get("k")], ["new", "new"])

    def test_a_counter_that_expires_is_never_made_anew(self) -> None:
        for _ in range(20):
            cache.set("n", 100, 0.005)
            with self.assertRaises(ValueError):
                while True:
                    self.assertGreater(cache.incr("n"), 100)
            self.assertFalse(cache.has_key("n"))

    def test_a_century_is_for_ever(self) -> None:
        century = 100 * 365 * 24 * 3600
        cache.set("k", "kept", century)
        self.assertEqual([cache.touch("k", century), cache.get("k")], [True, "kept"])

    def test_no_read_calls_the_loader(self) -> None:
        loading = caches["loading"]
        self.assertEqual([loading.get("k"), loading.get_many(["k"])], [None, {}])
        self.assertEqual([loading.has_key("k"), loading.touch("k")], [False, False])
        self.assertEqual([loading.get_or_set("k", 1), loading.get_or_set("other", lambda: 2)], [1, 2])

    def test_set_many_is_one_request_and_has_key_and_touch_fetch_no_value(self) -> None:
        with mock.patch.object(Reply, "checked", autospec=True, side_effect=Reply.checked) as checked:
            self.assertEqual(cache.set_many({str(i): "value" for i in range(500)}), [])
            self.assertEqual([cache.has_key("7"), cache.touch("499")], [True, True])
        self.assertEqual([call.args[0].body.strip() for call in checked.call_args_list], [b'{"stored":500}', b"", b""])

    def test_async_calls_need_no_thread(self) -> None:
        async def two() -> int:
            return 2

        async def scenario() -> list[object]:
            # This takes up the thread on which sync_to_async runs everything.
            release = threading.Event()
            blocker = asyncio.ensure_future(sync_to_async(release.wait)())
            await asyncio.sleep(0)
            try:
                async with asyncio.timeout(45):
                    return [
                        await cache.aset("a", 1),
                        await cache.aset_many({"b": 2, "c": 3}),
                        await cache.aadd("a", 0),
                        await cache.aincr("a", 5),
                        await cache.adecr("a"),
                        await cache.atouch("a"),
                        await cache.aget_or_set("d", two),
                        await cache.aget_or_set("d", 9),
                        await cache.aincr_version("c"),
                        await cache.aget_many(["a", "c", "d"]),
                        await cache.adelete("a"),
                        await cache.adelete_many(["b"]),
                        await cache.ahas_key("b"),
                        await cache.aclear(),
                        await cache.aget("d", "gone"),
                    ]
            finally:
                release.set()
                await blocker

        want: list[object] = [None, [], False, 6, 5, True, 2, 2, 2, {"a": 5, "d": 2}, True, None, False, None, "gone"]
        self.assertEqual(asyncio.run(scenario()), want)

    def test_a_wait_for_a_lease_holds_up_no_other_async_call(self) -> None:
        loading, release = threading.Event(), threading.Event()

        def slow() -> str:
            loading.set()
            release.wait(45)
            return "slow"

        async def scenario() -> object:
            waiter = asyncio.create_task(cache.aget_or_set("k", lambda: "mine"))
            await cache.aset("other", 1)
            await sync_to_async(release.set)()
            return await waiter

        with ThreadPoolExecutor() as pool:
            pool.submit(cache.get_or_set, "k", slow)
            loading.wait(45)
            self.assertEqual(asyncio.run(scenario()), "slow")

    @unittest.skipUnless(os.environ.get("CI") == "true", "it takes a while; set CI=true")
    def test_a_callable_that_outlasts_the_lease_is_stored(self) -> None:
        def slow() -> str:
            time.sleep(10.5)
            return "slow"

        self.assertEqual([cache.get_or_set("k", slow), cache.get("k")], ["slow", "slow"])
