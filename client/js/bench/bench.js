// Prints the JavaScript client's rows of the table that client/bench/run makes.
import assert from "node:assert";
import { Redis } from "ioredis";
import { Client, json, text } from "nexcached";

const [url, valkeyUrl, seconds, document] = process.argv.slice(2);
const valkey = new Redis(valkeyUrl);
const keys = Array.from({ length: 50 }, (_, i) => `products/${i}`);

/** @param {number[]} times */
const median = (times) => times.sort((a, b) => a - b)[times.length >> 1];

/**
 * Takes turns of 100 calls, and prints each side's median.
 * @param {string} title
 * @param {(() => Promise<unknown>)[]} sides
 */
async function compare(title, ...sides) {
  assert.deepStrictEqual(await sides[0](), await sides[1]());
  /** @type {number[][]} */
  const times = [[], []];
  const end = performance.now() + Number(seconds) * 1000;
  while (performance.now() < end) {
    for (const [side, call] of sides.entries()) {
      for (let i = 0; i < 100; i++) {
        const start = performance.now();
        await call();
        times[side].push((performance.now() - start) * 1000);
      }
    }
  }
  const [a, b] = times.map(median);
  console.log(`| Node | ioredis | ${title} | ${a.toFixed(0)} | ${b.toFixed(0)} | ${(a / b).toFixed(2)}x |`);
}

const forms = [
  { form: "text", codec: text, decode: String, encode: String },
  { form: "JSON", codec: json, decode: /** @type {(value: string) => unknown} */ (JSON.parse), encode: JSON.stringify },
];
for (const { form, codec, decode, encode } of forms) {
  const cache = new Client({ url, codec });
  for (const key of keys) {
    await cache.set(key, decode(document));
    await valkey.set(key, document);
  }
  await compare(
    `one hit | ${form}`,
    () => cache.get(keys[0]),
    async () => decode((await valkey.get(keys[0])) ?? ""),
  );
  await compare(
    `50 keys | ${form}`,
    () => cache.getMany(keys),
    async () => new Map((await valkey.mget(keys)).map((value, i) => [keys[i], decode(value ?? "")])),
  );
  const values = new Map(Array.from({ length: 500 }, (_, i) => [`written/${i}`, decode(document)]));
  await compare(
    `setMany of 500 | ${form}`,
    () => cache.setMany(values, { ttl: 60_000 }),
    async () => {
      const pipeline = valkey.pipeline(); // MSET takes no lifetime
      for (const [key, value] of values) pipeline.set(key, encode(value), "EX", 60);
      await pipeline.exec();
    },
  );
  await cache.close();
}
valkey.disconnect();
