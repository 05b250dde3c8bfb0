// Keyv on the store, against the server at NEXCACHED_TEST_URL. `go test ./e2e/clients` starts one and runs this.
import keyvTestSuite from "@keyv/test-suite";
import Keyv5 from "keyv";
import Keyv6 from "keyv6";
import { KeyvNexcached } from "nexcached/keyv";
import * as vitest from "vitest";

const { describe, expect, test } = vitest;
const url = process.env.NEXCACHED_TEST_URL;
if (!url) throw new Error("NEXCACHED_TEST_URL is not set");

const store = () => new KeyvNexcached({ url, timeout: 20_000 });

describe("Keyv 5's suite on Keyv 5", () => keyvTestSuite(vitest, Keyv5, store));
describe("Keyv 5's suite on Keyv 6", () => {
  // Keyv 6 itself answers this one with a list, whatever the store. A test below checks that list.
  vitest.beforeEach(({ task, skip }) => skip(task.name === ".deleteMany([keys]) with nonexistent keys resolves to false"));
  keyvTestSuite(vitest, /** @type {typeof Keyv5} */ (/** @type {unknown} */ (Keyv6)), store);
});

describe.each([
  { version: 5, open: (/** @type {string} */ namespace) => new Keyv5(store(), { namespace }) },
  { version: 6, open: (/** @type {string} */ namespace) => new Keyv6(store(), { namespace }) },
])("Keyv $version", ({ version, open }) => {
  test("clear removes its own namespace, and no other", async () => {
    const all = [open("a"), open("a/b"), open("ab")];
    for (const [i, keyv] of all.entries()) await keyv.set("k", i);
    await all[0].clear();
    expect(await Promise.all(all.map((keyv) => keyv.hasMany(["k"])))).toEqual([[false], [true], [true]]);
  });

  test("setMany gives each entry its own lifetime", async () => {
    const keyv = open(`many-${version}`);
    const century = 100 * 365 * 24 * 3600 * 1000;
    await keyv.set("century", "old");
    const entries = [
      { key: "short", value: 1, ttl: 20 },
      { key: "century", value: 2, ttl: century },
      { key: "plain", value: 3 },
    ];
    expect(await keyv.setMany(entries)).toEqual([true, true, true]);
    await expect.poll(() => keyv.has("short"), { timeout: 20_000 }).toBe(false);
    expect(await keyv.getMany(["short", "century", "plain"])).toEqual([undefined, 2, 3]);
    expect(await keyv.setMany([])).toEqual([]);
  });
});

test("Keyv 6 learns which keys deleteMany removed", async () => {
  const keyv = new Keyv6(store());
  await keyv.setMany(["a", "b", "c"].map((key) => ({ key, value: key })));
  expect(await keyv.deleteMany(["a", "absent"])).toEqual([true, false]);
  expect(await keyv.deleteMany(["b", "c"])).toEqual([true, true]);
  expect(await keyv.deleteMany(["a", "b"])).toEqual([false, false]);
  expect(await keyv.deleteMany([])).toEqual([]);
});

test.each(["uri", "namespace", "codec", "onError"])("the store refuses the option %s", (name) => {
  expect(() => new KeyvNexcached({ url, [name]: "x" })).toThrow(`no option "${name}"`);
});

test("no read calls the loader", async () => {
  const adapter = new KeyvNexcached({ url: process.env.NEXCACHED_TEST_LOADING_URL, timeout: 20_000 });
  expect([await adapter.get("k"), await adapter.getMany(["k"]), await adapter.has("k")]).toEqual([undefined, [undefined], false]);
});
