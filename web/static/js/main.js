// Picks the view that the address names. A view exports `load(name, status)`, which fetches its
// figures, `draw(data)`, which describes them, and `title(data)`.

import { path } from "./address.js";
import { h, render } from "./dom.js";
import { feed, follow } from "./feed.js";
import { drawFrame, makeRoomForBanner, markNavigation } from "./frame.js";
import { listenToKeys } from "./keys.js";
import { findPlace } from "./place.js";

const LISTS = { "": "overview", alerts: "alerts", status: "status", report: "report" };
const ITEMS = { services: "service", alerts: "alert" };

const main = document.getElementById("view");
const [section, name] = path.split("/");
markNavigation();
makeRoomForBanner();

if (section === "login") {
  (await import("./views/login.js")).show(main);
} else {
  const view = await import(`./views/${(name ? ITEMS : LISTS)[section]}.js`);
  let placed = false;
  const draw = () => {
    drawFrame(feed.data && view.title(feed.data));
    if (feed.refusal) render(main, refusal());
    else if (feed.data) render(main, view.draw(feed.data));
    if (feed.data && !placed) findPlace();
    placed = Boolean(feed.data);
  };
  follow({ ...view, load: (status) => view.load(name, status) }, draw);
  listenToKeys();
  draw();
}

function refusal() {
  return h(
    "section.card.empty",
    h("h1", "Nothing to show here"),
    h("p", `The daemon says: ${feed.refusal}`),
    h("p", h("a", { href: "./" }, "Go to the overview")),
  );
}
