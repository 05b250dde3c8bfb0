import { isIP } from "node:net";

/**
 * Returns where to connect, and the header lines that go with every request.
 * @param {import("./client.js").ClientOptions} options
 * @returns {{address: import("./connection.js").Address, headers: string}}
 */
export function endpoint({ url = "http://127.0.0.1:7070", token, tls }) {
  if (token && /\p{Control}/u.test(token)) {
    throw new TypeError("nexcached: the token holds a control character, such as a line break");
  }
  const authorization = token ? `Authorization: Bearer ${token}\r\n` : "";
  if (/^unix:./.test(url)) {
    return { address: { path: url.slice("unix:".length) }, headers: `Host: localhost\r\n${authorization}` };
  }
  if (!/^https?:\/\/[^/?#@]+\/?$/.test(url)) {
    throw new TypeError("nexcached: the URL must be http://host:port, https://host:port or unix:/path");
  }
  const parts = new URL(url);
  const secure = parts.protocol === "https:";
  const host = parts.hostname.replace(/^\[|\]$/g, "");
  const address = {
    host,
    port: Number(parts.port) || (secure ? 443 : 80),
    tls: secure ? { servername: isIP(host) ? undefined : host, ...tls } : undefined,
  };
  return { address, headers: `Host: ${parts.host}\r\n${authorization}` };
}
