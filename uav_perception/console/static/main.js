// Holds what the server last said, draws it, and sends the operator's commands.

import { showAlerts, showChosen } from "./alerts.js";
import { Cameras } from "./cameras.js";
import { $, el, setText, toast } from "./dom.js";
import { openHistory } from "./history.js";
import { Link, ask } from "./link.js";
import { SiteMap } from "./map.js";
import { sound } from "./siren.js";
import { showBanner, showHeadline, showSensors } from "./status.js";
import { TrackLayer } from "./tracks.js";
import { clockTime, counted, isTest, shortId } from "./words.js";

const state = { site: null, health: null, stamp: 0, tracks: [], alerts: [], chosen: null };
const closeups = new Map();
const unsent = new Set(); // alarms acknowledged here that the server does not yet know of
let chart, layer, cameras;

const trackOf = (id) => state.tracks.find((track) => track.id === id);
const open = () => state.alerts.filter((alert) => !alert.ended && alert.level !== "coverage");
const levels = () => new Map(open().map((alert) => [alert.track, alert.level]));

function command(order, done) {
  return ask("api/commands", order).then(
    () => done && toast(done),
    (error) => toast(`Not done: ${error.message}`),
  );
}

const actions = {
  /** It falls silent here at once, even with no server, which is told when it is back. */
  acknowledge(target) {
    unsent.add(target);
    command({ action: "acknowledge", target });
    draw();
  },
  overrule: (target) => command({ action: "overrule", target }),
  restore: (target) => command({ action: "restore", target }),
  toggleOverruled: (id) =>
    trackOf(id) && actions[trackOf(id).overruled ? "restore" : "overrule"](id),
  pointed: () => $("pointed").value,
  point: (where, rig = actions.pointed()) =>
    rig && command({ action: "point", rig, ...where }, `Told ${rig} to point there`),
  follow: (target, rig = actions.pointed()) =>
    rig &&
    target &&
    command({ action: "follow", rig, target }, `Told ${rig} to follow ${shortId(target)}`),
  release: (rig = actions.pointed()) =>
    rig && command({ action: "release", rig }, `Released ${rig}`),
  pick(id, rig) {
    actions.choose(id);
    actions.follow(id, rig);
  },
  choose(id, reveal) {
    state.chosen = id;
    if (reveal && trackOf(id)?.position) chart.reveal([trackOf(id).position]);
    drawTracks();
    draw();
  },
  swap: (wanted) => $("live").classList.toggle("swapped", wanted),
};

function build(site) {
  state.site = site;
  chart = new SiteMap($("map"), site);
  layer = new TrackLayer(chart.map, site.warning_time, actions.pick);
  cameras = new Cameras(site, actions);
  const point = ({ lng, lat }) => actions.point({ place: [lng, lat] });
  chart.map.on("click", ({ latlng }) => point(latlng));
  $("map").onkeydown = ({ key, target }) =>
    key === "Enter" && target === $("map") && point(chart.map.getCenter());
  const driven = site.sensors.filter((sensor) => sensor.driven);
  $("pointed").append(
    ...driven.map(({ name }) => el("option", name)),
    el("option", { value: "" }, "nothing"),
  );
  $("pointing").hidden = !driven.length;
  $("live").classList.toggle("swapped", !chart.placed.length && cameras.screens.length > 0);
  $("live").classList.toggle("no-cameras", !cameras.screens.length);
}

const TAKERS = {
  site(site) {
    if (!state.site) build(site);
    else if (JSON.stringify(site) !== JSON.stringify(state.site)) location.reload();
    for (const target of unsent) command({ action: "acknowledge", target });
  },
  health: (health) => (state.health = health),
  tracks: (picture) => Object.assign(state, picture),
  closeups: (own) => closeups.set(own.alert, own),
  preview: (preview) => cameras.show(preview, levels()),
  alerts(alerts) {
    const known = new Set(state.alerts.filter((alert) => alert.sounding).map((alert) => alert.id));
    const ids = new Set(alerts.map((alert) => alert.id));
    state.alerts = alerts;
    for (const id of closeups.keys()) if (!ids.has(id)) closeups.delete(id);
    for (const id of unsent)
      if (!alerts.some((own) => own.id === id && own.sounding)) unsent.delete(id);
    const fresh = alerts.find((alert) => alert.sounding && !known.has(alert.id));
    if (!fresh) return;
    if (fresh.position) chart.reveal([fresh.position]);
    cameras.reveal(fresh.rigs);
    $("alerts").scrollTop = 0;
  },
};

function take(updates) {
  for (const [kind, data] of updates) TAKERS[kind](data);
  const kinds = updates.map(([kind]) => kind);
  if (kinds.includes("tracks") || kinds.includes("alerts")) drawTracks();
  if (kinds.includes("health") || kinds.includes("alerts")) draw();
}

/** An alarm whose track has gone stays on the map, where it was last seen. */
function drawTracks() {
  if (!layer || $("live").hidden || document.hidden) return;
  const [marked, ghosts] = [levels(), []];
  for (const { ended, position, track: id, sensors } of state.alerts) {
    if (!ended || !position || trackOf(id)) continue;
    ghosts.push({ id, position, sensors, gone: true });
    marked.set(id, "alarm");
  }
  layer.show(state.stamp, [...state.tracks, ...ghosts], marked, state.chosen);
}

/** The alerts with all that is known of them now, the most urgent first, and tests last. */
function currentAlerts() {
  const rank = (own) =>
    ["alarm", "caution", "lost", "coverage"].indexOf(own.ended ? "lost" : own.level);
  const urgency = (own) => rank(own) + 4 * isTest(own) - 10 * own.sounding;
  const alerts = state.alerts.map((alert) => {
    const live = alert.ended ? undefined : trackOf(alert.track);
    const sounding = alert.sounding && !unsent.has(alert.id);
    const now = (state.health?.now ?? 0) + link.silence;
    const inPicture = alert.zones.every(
      (zone) => zone === "everywhere" || state.site.regions.some((own) => own.name === zone),
    );
    return {
      ...alert,
      ...live?.approach,
      live,
      sounding,
      now,
      inPicture,
      closeups: closeups.get(alert.id),
    };
  });
  return alerts.sort((one, other) => urgency(one) - urgency(other) || other.began - one.began);
}

function draw() {
  const { site, health, tracks } = state;
  const [alerts, blind] = [currentAlerts(), link.silence > 0 || health?.fusion !== "working"];
  sound(alerts.some((alert) => alert.sounding));
  showBanner(health, link);
  showHeadline(alerts, health, blind);
  document.body.classList.toggle("blind", blind);
  if (!site || !health) return;
  setText($("clock"), `${clockTime(health.now)} UTC`);
  showAlerts(alerts, tracks, actions);
  showChosen(!levels().has(state.chosen) && trackOf(state.chosen), actions);
  showSensors(site, health, link);
  const ended = alerts.filter((alert) => alert.ended);
  $("acknowledge-ended").hidden = ended.length < 2;
  $("acknowledge-ended").onclick = () => ended.forEach((alert) => actions.acknowledge(alert.id));
  setText($("acknowledge-ended"), `Acknowledge the ${ended.length} alarms that have ended`);
  $("no-alerts").hidden = alerts.length > 0;
  setText($("no-alerts"), blind ? "Not known" : "No alerts");
  setText($("track-count"), blind ? "" : counted(tracks.length, "track"));
  chart.showHealth(health);
  const alarms = alerts.filter((alert) => alert.level === "alarm" && !alert.ended);
  chart.showThreatened(alarms.flatMap((alert) => alert.now_zones ?? alert.zones));
  const wanted = [...alarms.map((alert) => alert.live), trackOf(state.chosen)];
  if (alarms.every((alert) => alert.live))
    chart.keepInView(wanted.map((own) => own?.position).filter(Boolean));
  cameras.showHealth(health, link.silence);
  const mount = health.mounts[actions.pointed()];
  const doing = mount
    ? [
        mount.task,
        mount.track !== "0" && shortId(mount.track),
        mount.problem && `(${mount.problem})`,
      ]
    : [];
  setText($("task"), doing.filter(Boolean).join(" "));
  $("task").classList.toggle("trouble", Boolean(mount?.problem) || mount?.task === "not answering");
  $("release").hidden = !mount;
}

function showPage(name) {
  for (const page of ["live", "history"]) {
    $(page).hidden = page !== name;
    $(`show-${page}`).ariaPressed = String(page === name);
  }
  if (name === "history") openHistory();
}

function step(by) {
  const ids = [...new Set([...levels().keys(), ...state.tracks.map((track) => track.id)])];
  const index = ids.indexOf(state.chosen);
  actions.choose(ids.at((index < 0 ? Math.min(by, 0) : index + by) % ids.length), true);
}

function acknowledgeFirst() {
  const [first] = currentAlerts();
  if (first?.sounding || first?.ended) actions.acknowledge(first.id);
}

const KEYS = {
  a: acknowledgeFirst,
  j: () => step(1),
  k: () => step(-1),
  n: () => $("live").hidden || actions.toggleOverruled(state.chosen),
  f: () => actions.follow(state.chosen),
  r: () => actions.release(),
  v: actions.swap,
  l: () => showPage("live"),
  h: () => showPage("history"),
  0: () => chart?.fit(),
  "?": () => $("keys").showModal(),
  escape: () => actions.choose(null),
};

addEventListener("keydown", (event) => {
  const choosing = event.target.matches("select") && event.key !== "a";
  const typing = choosing || event.target.matches("input:not([type=range], [type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  KEYS[event.key.toLowerCase()]?.();
});
$("acknowledge").onclick = acknowledgeFirst;
$("test").onclick = () => command({ action: "test" });
$("release").onclick = () => actions.release();
$("show-live").onclick = KEYS.l;
$("show-history").onclick = KEYS.h;
$("show-keys").onclick = KEYS["?"];

// A tablet that sleeps raises no alarm. Browsers grant this on loopback and over TLS.
const stayAwake = () => navigator.wakeLock?.request().catch(() => {});
document.addEventListener("visibilitychange", stayAwake);
stayAwake();

const link = new Link(take, () => cameras?.wanted ?? []);
setInterval(() => link.silence && draw(), 100);
