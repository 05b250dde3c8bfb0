// A stock GraphQL client talks to yoga.js. The argument is the endpoint.
import assert from "node:assert/strict";
import { GraphQLClient } from "graphql-request";

/** @param {string} authorization */
const connect = (authorization) => new GraphQLClient(process.argv[2], { headers: { authorization } });
const [alice, bob] = [connect("alice"), connect("bob")];

for (let round = 0; round < 2; round++) {
  assert.deepEqual(await alice.request("{ me }"), { me: "alice" });
  assert.deepEqual(await bob.request("{ me }"), { me: "bob" });
  for (const n of [1, 2]) {
    assert.deepEqual(await alice.request("query Double($n: Int!) { double(n: $n) }", { n }), { double: 2 * n });
  }
}

for (const failure of [/failure 1/, /failure 2/]) {
  await assert.rejects(alice.request("{ failing }"), failure);
}

let total = 0;
for (const mutation of [
  "mutation { add }",
  "mutation Add{add}",
  "# query\n\t, mutation { add }",
  "\uFEFFmutation { add }",
  "fragment F on Mutation { add } mutation { ...F }",
]) {
  for (let round = 0; round < 2; round++) {
    assert.deepEqual(await alice.request(mutation), { add: ++total }, mutation);
    assert.deepEqual(await alice.request("{ total }"), { total }, `after ${mutation}`);
  }
}

for (let round = 0; round < 2; round++) {
  const replies = await alice.batchRequests([{ document: "{ me }" }, { document: "mutation { add }" }]);
  assert.deepEqual([replies[0].data, replies[1].data], [{ me: "alice" }, { add: ++total }]);
}
