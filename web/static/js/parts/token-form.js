// Asking for a token: on the login page, and in a dialog before a change.

import { h, render } from "../dom.js";
import { sentence } from "../format.js";
import { logIn, mayChange } from "../session.js";

export function showTokenForm(parent, { title, admin, done, cancel, refusal }) {
  async function submit(event) {
    event.preventDefault();
    try {
      await logIn({ token: event.target.elements.token.value });
      if (admin && !mayChange()) draw("That token can only read; this needs admin.token.");
      else done();
    } catch (error) {
      draw(sentence(error.message));
    }
  }

  function draw(problem) {
    const input = { name: "token", type: "password", autocomplete: "current-password" };
    render(
      parent,
      h(
        "form.card.login",
        { onsubmit: submit },
        h("h1", title),
        h("p.note", "On the daemon's host, this prints a link that logs in:"),
        h("pre", "sudo fastpath open"),
        h("p.note", "Or give the token from its state folder, by default:"),
        h("pre", "sudo cat /var/lib/fastpath/admin.token"),
        !admin &&
          h("p.note", "To look without changing anything, ", h("code", "read.token"), " will do."),
        // Password managers file a secret under a user name.
        h("input", { autocomplete: "username", value: "fastpath", hidden: true }),
        h(
          "label",
          "Token",
          h("input", { ...input, required: true, oninput: () => problem && draw() }),
        ),
        h("p.problem", { role: "alert" }, problem),
        h(
          "div.actions",
          h("button.primary", "Log in"),
          cancel && h("button", { type: "button", onclick: cancel }, "Cancel"),
        ),
      ),
    );
    if (problem) field().select();
  }

  const field = () => parent.querySelector("[name=token]");
  draw(refusal);
  field().focus();
}

/** Resolves to whether this browser may now make changes. */
export function askForAdminToken(title) {
  return new Promise((resolve) => {
    const dialog = document.body.appendChild(document.createElement("dialog"));
    const close = () => dialog.close();
    dialog.setAttribute("aria-label", title);
    dialog.onclose = () => {
      dialog.remove();
      resolve(mayChange());
    };
    showTokenForm(dialog, { title, admin: true, done: close, cancel: close });
    dialog.showModal();
  });
}
