// What only the JavaScript client does. The scenarios that all clients share are in e2e/clients, which also runs this.
import { createHash } from "node:crypto";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { bytes, Client, storedKey } from "nexcached";
import { expect, onTestFinished, test, vi } from "vitest";

const url = process.env.NEXCACHED_TEST_URL;
if (!url) throw new Error("NEXCACHED_TEST_URL is not set");

test("a lone surrogate is hashed as its three bytes", () => {
  const hash = createHash("sha256").update(Buffer.from("61eda080", "hex")).digest("hex");
  expect(storedKey("a\ud800")).toBe(`a#sha256:${hash}`);
});

test("bytes come back unchanged", async () => {
  const cache = new Client({ url, codec: bytes, timeout: 20_000 });
  const values = new Map(["fffe00", "efbbbfc3a9", ""].map((hex) => [`bytes/${hex}`, Buffer.from(hex, "hex")]));
  for (const [key, value] of values) {
    await cache.set(key, value, { ttl: Infinity });
    expect(await cache.get(key)).toEqual(value);
  }
  await cache.delete([...values.keys()]);
  await cache.setMany(values);
  expect(await cache.getMany([...values.keys()])).toEqual(values);
  await cache.close();
});

test("more calls at once than the server takes connections", async () => {
  const cache = new Client({ url, timeout: 20_000 });
  const counts = await Promise.all(Array.from({ length: 2000 }, () => cache.incr("burst")));
  expect(new Set(counts).size).toBe(2000);
  await cache.close();
}, 45_000);

test("mistakes are refused", async () => {
  for (const bad of ["127.0.0.1:7070", "redis://localhost", "http://localhost/keys", "http://me:secret@localhost"]) {
    expect(() => new Client({ url: bad })).toThrow("the URL must be");
  }
  expect(() => new Client({ url, token: "secret\n" })).toThrow("line break");
  const cache = new Client({ url, timeout: 20_000 });
  await expect(cache.set("k", undefined)).rejects.toThrow("undefined");
  // @ts-expect-error A caller without types can do this.
  await expect(cache.get(undefined)).rejects.toThrow("must be a string");
  // @ts-expect-error A caller without types can do this.
  await expect(cache.purge({})).rejects.toThrow("a tag, a prefix or both");
  // @ts-expect-error A caller without types can do this.
  await expect(cache.set("k", 1, { tag: "users" })).rejects.toThrow('no option "tag"');
  // @ts-expect-error A caller without types can do this.
  await expect(cache.set("k", 1, { tags: "users" })).rejects.toThrow("not one string");
  // @ts-expect-error A caller without types can do this.
  await expect(cache.getOrLoad("k", () => 1, 60_000)).rejects.toThrow("must be an object");
  await expect(cache.getOrLoadMany(["rows/1"], () => [{ id: 1 }])).rejects.toThrow("by their keys");
  // @ts-expect-error A caller without types can do this.
  expect(() => new Client({ uri: url })).toThrow('no option "uri"');
});

test("no call ignores an option", async () => {
  const cache = new Client({ url, timeout: 20_000 });
  const key = "kept/1";
  await cache.set(key, 1);
  /** @type {((options: never) => Promise<unknown>)[]} */
  const calls = [
    (options) => cache.get(key, options),
    (options) => cache.getMany([key], options),
    (options) => cache.set(key, 2, options),
    (options) => cache.setMany({ [key]: 2 }, options),
    (options) => cache.incr(key, options),
    (options) => cache.getOrLoad(key, () => 2, options),
    (options) => cache.getOrLoadMany([key], () => ({}), options),
    (options) => cache.delete(key, options),
    (options) => cache.purge(options),
    (options) => cache.purge({ prefix: "kept/" }, options),
  ];
  for (const call of calls) {
    for (const options of [{ prefix: "kept/", tags: ["other"] }, new Map([["ttl", 1]]), new Date(), "kept/2", null]) {
      await expect(call(/** @type {never} */ (options))).rejects.toThrow(/no option|must be an object|one argument/);
    }
  }
  expect(await cache.get(key)).toBe(1);
  await cache.close();
});

test("getOrLoad returns the same on a miss as on a hit, and stores no undefined", async () => {
  const cache = new Client({ url, timeout: 20_000 });
  const load = () => cache.getOrLoad("date", () => new Date(0), { lease: 300_000 });
  expect(await cache.getOrLoad("date", () => undefined, { lease: 300_000 })).toBeUndefined();
  expect([await load(), await load()]).toEqual(["1970-01-01T00:00:00.000Z", "1970-01-01T00:00:00.000Z"]);
  await cache.close();
});

test("callers that share a load get values of their own", async () => {
  const cache = new Client({ url, codec: bytes, timeout: 20_000 });
  const load = vi.fn(() => Buffer.from("abc"));
  const take = async () => (await cache.getOrLoad("shared", load)).reverse().toString();
  expect(await Promise.all([take(), take(), take()])).toEqual(["cba", "cba", "cba"]);
  expect(load).toHaveBeenCalledOnce();
  await cache.close();
});

test("fake timers stop no call", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const cache = new Client({ url, timeout: 20_000 });
  await cache.set("faked", 1);
  expect([await cache.get("faked"), await cache.getOrLoad("faked/loaded", () => 2)]).toEqual([1, 2]);
  expect(new Set(await Promise.all(Array.from({ length: 200 }, () => cache.incr("faked")))).size).toBe(200);
  await cache.close();
});

test("a busy event loop is no outage", async () => {
  const onError = vi.fn();
  const cache = new Client({ url, onError });
  const call = cache.get("busy");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
  await call;
  expect([await cache.getOrLoad("busy", () => 1), await cache.get("busy")]).toEqual([1, 1]);
  expect(onError).not.toHaveBeenCalled();
  await cache.close();
});

test("an open client lets the process end, also while the cache is frozen", async () => {
  const frozen = createServer().listen(0, "127.0.0.1");
  await once(frozen, "listening");
  onTestFinished(() => void frozen.close());
  const { port } = /** @type {import("node:net").AddressInfo} */ (frozen.address());
  const script = `import { Client } from "nexcached";
    await new Client({ url: "${url}", timeout: 20_000 }).get("k");
    console.log(await new Client({ url: "http://127.0.0.1:${port}", timeout: 200, onError() {} }).getOrLoad("k", () => 1));`;
  const options = { cwd: import.meta.dirname, timeout: 25_000 };
  expect(execFileSync(process.execPath, ["--input-type=module", "--eval", script], options).toString()).toBe("1\n");
});
