// Two users work on Gitea with Octokit. The arguments are the base URL, their tokens, and a name for a new repository.
import assert from "node:assert/strict";
import { Octokit } from "@octokit/rest";

const [baseUrl, alicesToken, bobsToken, repo] = process.argv.slice(2);

/** @param {string} url @param {RequestInit} options */
function fetchUnderBaseUrl(url, options) {
  assert.ok(url.startsWith(baseUrl), `${url} bypasses ${baseUrl}`);
  return fetch(url, options);
}

/** @param {string} [auth] */
const connect = (auth) => new Octokit({ baseUrl, auth, request: { fetch: fetchUnderBaseUrl } });
const [alice, bob, stranger] = [connect(alicesToken), connect(bobsToken), connect()];
const place = { owner: "alice", repo };

/** @param {Octokit} user */
async function titles(user) {
  const issues = await user.paginate(user.issues.listForRepo, { ...place, limit: 2 });
  return issues.map((issue) => issue.title).sort();
}

/** The second time may be a hit. @param {() => Promise<void>} reads */
async function twice(reads) {
  await reads();
  await reads();
}

await twice(async () => {
  assert.equal((await alice.users.getAuthenticated()).data.login, "alice");
  assert.equal((await bob.users.getAuthenticated()).data.login, "bob");
  await assert.rejects(stranger.users.getAuthenticated(), { status: 401 });
});

assert.equal((await alice.repos.createForAuthenticatedUser({ name: repo, private: true })).status, 201);
assert.deepEqual(await titles(alice), []);
for (const title of ["a", "b", "c", "d", "e"]) {
  await alice.issues.create({ ...place, title });
}
await twice(async () => {
  assert.deepEqual(await titles(alice), ["a", "b", "c", "d", "e"]);
  await assert.rejects(titles(bob), { status: 404 });
  await assert.rejects(titles(stranger), { status: 404 });
});

await alice.repos.addCollaborator({ ...place, username: "bob", permission: "write" });
const first = { ...place, issue_number: 1 };
for (const user of [alice, bob]) {
  assert.equal((await user.issues.get(first)).data.title, "a");
}

// The first issue is on the last page.
await bob.issues.update({ ...first, title: "z" });
for (const user of [bob, alice]) {
  await twice(async () => {
    assert.equal((await user.issues.get(first)).data.title, "z");
    assert.deepEqual(await titles(user), ["b", "c", "d", "e", "z"]);
  });
}
await assert.rejects(alice.issues.create({ ...place, title: "" }), { status: 422 });

await alice.repos.get(place);
await alice.repos.delete(place);
await assert.rejects(alice.repos.get(place), { status: 404 });
