// The address bar holds each view's state, so that a copied link shows the same thing.

export const root = new URL(document.baseURI);
export const path = location.pathname.slice(root.pathname.length);

export const serviceLink = (id) => `services/${encodeURIComponent(id)}`;
export const alertLink = (id) => `alerts/${encodeURIComponent(id)}`;

/** Options as a query string, without those that are empty. */
export const query = (options) =>
  new URLSearchParams(Object.entries(options).filter(([, value]) => (value ?? "") !== ""));

export const option = (name) => new URLSearchParams(location.search).get(name);

/** This address with other options. An empty value takes its option out. */
export function addressWith(options) {
  const address = new URL(location.href);
  address.search = query({ ...Object.fromEntries(address.searchParams), ...options });
  return address;
}

export const setOptions = (options) => history.replaceState(null, "", addressWith(options));

/** For a change that Back should undo. */
export const pushOptions = (options) => history.pushState(null, "", addressWith(options));
