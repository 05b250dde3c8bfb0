"""Prints the Python clients' rows of the table that client/bench/run makes."""

import asyncio
import inspect
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import redis
import redis.asyncio

from nexcached import BYTES, JSON, AsyncClient, Client, Codec

URL, VALKEY_URL, SECONDS, DOCUMENT = sys.argv[1:]
KEYS = [f"products/{i}" for i in range(50)]


async def result(call: Callable[[], object]) -> Any:
    value = call()
    return await value if inspect.iscoroutine(value) else value


async def compare(
    title: str, ours: Callable[[], object], theirs: Callable[[], object], decode: Callable[[Any], object]
) -> None:
    """Take turns of 100 calls, and print each side's median. `decode` gives their reply the form of ours."""
    assert await result(ours) == decode(await result(theirs))
    our_times, their_times = [], []
    end = time.perf_counter() + float(SECONDS)
    while time.perf_counter() < end:
        for _ in range(100):
            start = time.perf_counter()
            await result(ours)
            our_times.append(time.perf_counter() - start)
        for _ in range(100):
            start = time.perf_counter()
            decode(await result(theirs))
            their_times.append(time.perf_counter() - start)
    a, b = statistics.median(our_times) * 1e6, statistics.median(their_times) * 1e6
    print(f"| {title} | {a:.0f} | {b:.0f} | {a / b:.2f}x |")


async def rows(
    names: str, cache: Client | AsyncClient, valkey: redis.Redis | redis.asyncio.Redis, form: str, codec: Codec
) -> None:
    await compare(f"{names} | one hit | {form}", lambda: cache.get(KEYS[0]), lambda: valkey.get(KEYS[0]), codec.decode)
    await compare(
        f"{names} | 50 keys | {form}",
        lambda: cache.get_many(KEYS),
        lambda: valkey.mget(KEYS),
        lambda values: dict(zip(KEYS, map(codec.decode, values), strict=True)),
    )

    values = {f"written/{i}": codec.decode(DOCUMENT.encode()) for i in range(500)}

    def set_in_a_pipeline() -> object:
        pipeline = valkey.pipeline(transaction=False)  # MSET takes no lifetime
        for key, value in values.items():
            pipeline.set(key, codec.encode(value), ex=60)
        return pipeline.execute()

    title = f"{names} | setMany of 500 | {form}"
    await compare(title, lambda: cache.set_many(values, ttl=60), set_in_a_pipeline, lambda _: None)


async def main() -> None:
    forms = {"bytes": BYTES, "JSON": JSON}
    valkey = redis.Redis.from_url(VALKEY_URL)
    for form, codec in forms.items():
        with Client(URL, codec=codec) as cache:
            for key in KEYS:
                cache.set(key, codec.decode(DOCUMENT.encode()))
                valkey.set(key, DOCUMENT)
            await rows("Python | redis-py, hiredis", cache, valkey, form, codec)
    for form, codec in forms.items():
        async with AsyncClient(URL, codec=codec) as async_cache, redis.asyncio.from_url(VALKEY_URL) as async_valkey:
            await rows("Python, asyncio | redis.asyncio, hiredis", async_cache, async_valkey, form, codec)


asyncio.run(main())
