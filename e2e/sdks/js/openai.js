// The openai SDK talks to the mock in openai_test.go. The argument is the base URL.
import assert from "node:assert/strict";
import OpenAI from "openai";

/** @param {string} apiKey */
const connect = (apiKey) => new OpenAI({ baseURL: process.argv[2], apiKey, maxRetries: 0 });
const client = connect("good");
const model = "mock";

for (let round = 0; round < 3; round++) {
  for (const input of ["a", "boots"]) {
    const { data } = await client.embeddings.create({ model, input });
    assert.deepEqual(data[0].embedding, [input.length, 0.5]);
  }
}
await assert.rejects(connect("bad").embeddings.create({ model, input: "a" }), OpenAI.AuthenticationError);

for (let round = 0; round < 2; round++) {
  const stream = await client.chat.completions.create({ model, stream: true, messages: [{ role: "user", content: "one two three" }] });
  const words = [];
  for await (const chunk of stream) {
    words.push(chunk.choices[0].delta.content);
    // The mock goes on only when it hears that this word has arrived.
    await client.post("/heard");
  }
  assert.deepEqual(words, ["one", "two", "three"]);
}
