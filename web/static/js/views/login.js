// The login page.

import { option, root } from "../address.js";
import { sentence } from "../format.js";
import { showTokenForm } from "../parts/token-form.js";
import { logIn, role } from "../session.js";

export async function show(main) {
  document.title = "Log in · fastpath";
  window.onhashchange = () => show(main); // a link that is pasted over this page loads nothing
  const done = () => location.replace(destination());
  const code = takeCode();
  let refusal;
  if (code) {
    try {
      await logIn({ code });
      return done();
    } catch (error) {
      if (error.status === 401 && role()) return done(); // a second click on the same link
      refusal = sentence(error.message);
    }
  }
  showTokenForm(main, { title: "Log in", done, refusal });
}

/** The code of a link from `fastpath open`, which then leaves the address. */
function takeCode() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code) history.replaceState(null, "", location.pathname + location.search);
  return code;
}

/** Anyone can write `next` into a link, so it must stay within the dashboard. */
function destination() {
  const wanted = new URL(`./${option("next") ?? ""}`, root);
  wanted.hash ||= location.hash; // the browser carried it through the redirect to this page
  return wanted.href.startsWith(root.href) ? wanted : root;
}
