// The reader's place in a page. The browser looks for it before there is any content.

const KEY = "fastpath places";
const MAX_PLACES = 20;

function places() {
  try {
    return JSON.parse(sessionStorage.getItem(KEY)) ?? [];
  } catch {
    return []; // storage is switched off
  }
}

const linksTo = (href) => [...document.links].filter((link) => link.href === href);

/** Its address, and which of the links with that address it is. */
function focusedLink() {
  const link = document.activeElement;
  return link?.href ? [link.href, linksTo(link.href).indexOf(link)] : [];
}

addEventListener("pagehide", () => {
  const others = places().filter(([address]) => address !== location.href);
  const latest = [[location.href, scrollY, focusedLink()], ...others].slice(0, MAX_PLACES);
  try {
    sessionStorage.setItem(KEY, JSON.stringify(latest));
  } catch {
    // Likewise.
  }
});

/** Call it once, after the first content is drawn. */
export function findPlace() {
  const returning = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  const left = returning && places().find(([address]) => address === location.href);
  if (!left) return document.getElementById(location.hash.slice(1))?.scrollIntoView();
  const [, top, [href, index] = []] = left;
  scrollTo(0, top);
  (linksTo(href)[index] ?? linksTo(href)[0])?.focus({ preventScroll: true });
}
