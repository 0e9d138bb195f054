// Figures as text. What was not measured is a dash, never a zero.

export const UNKNOWN = "–";
export const GIB = 2 ** 30;
export const CLASSES = ["fast", "bounced", "rebuffered", "other"];
export const CLASS_NAMES = {
  fast: "Fast",
  bounced: "Bounced",
  rebuffered: "Rebuffered (estimate)",
  other: "Other",
};

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const known = (format) => (value) => (value == null ? UNKNOWN : format(value));

export const total = (bytes) => relayed(bytes) + bytes.other;
export const relayed = (bytes) => bytes.fast + bytes.bounced + bytes.rebuffered;
export const sum = (values) => values.reduce((a, b) => a + b, 0);

export function ratioOf(flows) {
  const fast = sum(flows.map((flow) => flow.bytes.fast));
  const weight = fast + sum(flows.map((flow) => flow.copied_weight));
  return weight ? fast / weight : null;
}

/** The daemon keeps these figures through a pause in relaying. The page shows only the present. */
export function present({ rate, ratio, chunk_bytes: chunk, cpu_ms_per_gib: cost }) {
  return relayed(rate) ? { ratio, chunk, cost } : { ratio: null, chunk: null, cost: null };
}

export function unitFor(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  return { name: UNITS[power], bytes: 1024 ** power };
}

export const count = known((value) => whole.format(value));

export const size = known((bytes) => {
  const unit = unitFor(bytes);
  const value = bytes / unit.bytes;
  return `${Number(value.toFixed(value >= 100 || unit.bytes === 1 ? 0 : 1))} ${unit.name}`;
});

export const rate = known((bytes) => `${size(bytes)}/s`);
export const milliseconds = known((value) =>
  value < 1e5 ? `${count(value)} ms` : duration(value / 1000),
);
export const cores = known((value) => (value > 0 && value < 0.005 ? "<0.01" : value.toFixed(2)));

/** Rounds to 0% or 100% only what is within half a thousandth of it. */
export const percent = known((ratio) => {
  const nearAnEnd = ratio > 0.99 || ratio < 0.01;
  return `${Number((100 * ratio).toFixed(nearAnEnd ? 1 : 0))}%`;
});

export function plural(number, noun, nouns = `${noun}s`) {
  return `${count(number)} ${number === 1 ? noun : nouns}`;
}

export function duration(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export function cpuTime(seconds) {
  if (seconds > 0 && seconds < 0.05) return "<0.1 s";
  const units = { d: 86400, h: 3600, min: 60 };
  const [unit, length] = Object.entries(units).find(([, each]) => seconds >= each) ?? ["s", 1];
  return `${(seconds / length).toFixed(1)} ${unit}`;
}

const dates = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const times = new Intl.DateTimeFormat("en", { timeStyle: "long", hourCycle: "h23" });

export const clock = (seconds) => times.format(1000 * seconds);

/** The reader's time zone at these times: both of its names, if the clocks changed in between. */
export function zone(...seconds) {
  const nameAt = (each) => times.formatToParts(1000 * each).find(isZone).value;
  return [...new Set(seconds.map(nameAt))].join(" and then ");
}

const isZone = (part) => part.type === "timeZoneName";

export const moment = known((seconds) => {
  const year = new Date(1000 * seconds).getFullYear();
  const other = year === new Date().getFullYear() ? "" : `, ${year}`;
  return `${dates.format(1000 * seconds)}${other}, ${clock(seconds)}`;
});

export function route({ route, port }) {
  const name = route ? route.replace("_to_", " → ") : "other output";
  return port == null ? name : `${name} on port ${port}`;
}

export const deploymentName = ({ number, version }) => `#${number}${version ? ` ${version}` : ""}`;

const TLS = { user: "in user space", kernel: "in the kernel", refused: "kTLS refused" };

export const tls = known(({ mode, errno }) => TLS[mode] + (errno ? ` (${errno})` : ""));

const CHANGES = {
  binary: "a new binary",
  toolchain: "a new toolchain",
  arguments: "new arguments",
  restart: "a restart",
  reload: "a reload",
};

export const changes = (names) => names.map((name) => CHANGES[name] ?? name).join(", ");

/** Only for our own words: a message from the daemon may begin with a name. */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
