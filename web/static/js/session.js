// Logging in, and making changes. The proof lives in this origin's storage; see web/access.py.

import { path, root } from "./address.js";
import { request } from "./api.js";

const page = document.documentElement.dataset;
const PROOF = `fastpath proof ${root.pathname}`;
let ownProof = null; // for when storage is switched off

/** Read at each use, since a login in another tab replaces the cookie and its proof together. */
function proof() {
  try {
    return localStorage.getItem(PROOF) ?? ownProof;
  } catch {
    return ownProof;
  }
}

function keepProof(value) {
  ownProof = value;
  remember(PROOF, value);
}

export const role = () => page.role;
export const mayChange = () => page.role === "admin" && proof() !== null;

/** With a `token`, or with the `code` of a link. */
export async function logIn(body) {
  const login = await request("login", { method: "POST", body });
  page.role = login.role;
  keepProof(login.proof);
}

export async function logOut() {
  await request("logout", { method: "POST" });
  keepProof(null);
  location.reload();
}

export function goToLogin() {
  location.replace(
    `login?${new URLSearchParams({ next: path + location.search })}${location.hash}`,
  );
}

export async function change(method, path) {
  try {
    return await request(`api/v1/${path}`, { method, headers: { "X-CSRF-Token": proof() } });
  } catch (error) {
    if (error.status === 401 || error.status === 403) keepProof(null);
    throw error;
  }
}

export function remember(key, value) {
  try {
    if (value === null) localStorage.removeItem(key);
    else localStorage.setItem(key, value);
  } catch {
    // Storage is switched off, so nothing outlives this page.
  }
}
