// Calls of the server that serves the page.

/** An answer that is not a success. Any other error of `request` means that there was no answer. */
export class Refusal extends Error {
  constructor(status, message) {
    super(status === 401 ? "the server asks for a password: reload the page to sign in" : message);
    this.status = status;
  }
}

/** `fetch` refuses an address with a password in it, which the page's own may have. */
export const addressOf = (path) => new URL(path, location.origin + location.pathname);

export async function request(path, options) {
  const response = await fetch(addressOf(path), options);
  const body = await response.json().catch(() => null);
  if (response.ok) return body;
  const message = body?.message?.replace(/^\[.+?\] /, "") ?? `the server answers with HTTP ${response.status}`;
  throw new Refusal(response.status, message);
}

export function call(method, connector, route, { body, signal } = {}) {
  const content = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return request(`../connectors/${encodeURIComponent(connector)}/${route}`, { method, signal, ...content });
}

export const causeOf = (error) => (error instanceof Refusal ? error.message : "the server does not answer");
