// Runs the commands of the scenarios in e2e/clients, where driver_test.go describes them.
import { createInterface } from "node:readline";
import { Client, json, UnavailableError } from "nexcached";

/**
 * @typedef {object} Command
 * @property {string} op
 * @property {number} id
 * @property {string} key
 * @property {string} value
 * @property {string[]} [keys]
 * @property {Record<string, string>} [values]
 * @property {string[]} [tags]
 * @property {string} [tag]
 * @property {string} [prefix]
 * @property {number} [by]
 * @property {number} [ttl]
 * @property {number} [stale]
 * @property {number} [lease]
 * @property {boolean} [consistent]
 * @property {boolean} [derive]
 * @property {boolean} [nested]
 */

const { ca, ...config } = /** @type {{url: string, timeout: number, ca?: string}} */ (json.decode(Buffer.from(process.argv[2])));
const client = new Client({ ...config, tls: { ca } });
/** @type {Map<number, (ending: Command) => void>} */
const endings = new Map();

/**
 * @param {string} kind
 * @param {number} id
 * @param {unknown} [value]
 */
function emit(kind, id, value = null) {
  console.log(JSON.stringify({ kind, id, value }));
}

/**
 * @param {number} id
 * @param {string[]} [keys]
 */
async function load(id, keys) {
  emit("loading", id, keys);
  /** @type {Command} */
  const ending = await new Promise((resolve) => endings.set(id, resolve));
  if (ending.op === "fail") throw new Error(ending.value);
  return ending;
}

/**
 * @param {Command} command
 * @returns {Promise<unknown>}
 */
async function run(command) {
  const { op, id, key, value, keys = [], values = {}, tags, tag, prefix, by, ttl, stale, lease, consistent } = command;
  /** @type {import("nexcached").LoadOptions} */
  const options = command.derive
    ? { ttl: (value) => Number(value) * 1000, tags: (value) => [String(value)], lease }
    : { ttl, tags, staleWhileRevalidate: stale, lease };
  switch (op) {
    case "get":
      return client.get(key, { touch: ttl, consistent });
    case "getMany":
      return Object.fromEntries(await client.getMany(keys, { consistent }));
    case "set":
      return client.set(key, value, options);
    case "setMany":
      return client.setMany(values, options);
    case "delete":
      return client.delete(keys);
    case "incr":
      return client.incr(key, { by, ttl });
    case "purge":
      return client.purge(/** @type {Parameters<Client["purge"]>[0]} */ ({ tag, prefix }));
    case "getOrLoadMany":
      return Object.fromEntries(await client.getOrLoadMany(keys, async (missing) => (await load(id, missing)).values ?? {}, options));
    default:
      if (command.nested) return client.getOrLoad(key, () => run({ ...command, nested: false }), options);
      return client.getOrLoad(key, async () => (await load(id)).value, options);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const command = /** @type {Command} */ (json.decode(Buffer.from(line)));
  if (command.op === "finish" || command.op === "fail") {
    endings.get(command.id)?.(command);
  } else {
    run(command).then(
      (result) => emit("result", command.id, result),
      (error) => emit(error instanceof UnavailableError ? "unavailable" : "error", command.id, String(error)),
    );
  }
}
