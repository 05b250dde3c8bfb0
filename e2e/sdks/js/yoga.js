// A GraphQL server on the given port. Its counters show which operations reached it.
import { createServer } from "node:http";
import { createSchema, createYoga } from "graphql-yoga";

let total = 0;
let failures = 0;

const schema = createSchema({
  typeDefs: `
    type Query { total: Int!, me: String, double(n: Int!): Int!, failing: Int }
    type Mutation { add: Int! }
  `,
  resolvers: {
    Query: {
      total: () => total,
      me: (_root, _arguments, { request }) => request.headers.get("authorization"),
      double: (_root, /** @type {{ n: number }} */ { n }) => 2 * n,
      failing() {
        throw new Error(`failure ${++failures}`);
      },
    },
    Mutation: { add: () => ++total },
  },
});

const yoga = createYoga({ schema, batching: true, maskedErrors: false, logging: false });
createServer((request, response) => void yoga(request, response)).listen(Number(process.argv[2]), "127.0.0.1");
