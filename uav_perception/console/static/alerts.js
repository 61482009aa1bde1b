// The alert list, the tracks that were marked as not drones, and the chosen track.

import { $, decodePicture, el, icon, iconButton, keepList, refill, setText } from "./dom.js";
import { tagOf } from "./tracks.js";
import * as words from "./words.js";

const ONLY_FOR_ALARMS = ["Course", "Lat, long"];
const KINDS = { camera: "Camera", motion: "Motion", sound: "Sound", rf: "RF", adsb: "ADS-B" };

function facts(rows) {
  return rows.filter((row) => row[1]).flatMap(([name, value]) => [el("dt", name), el("dd", value)]);
}

const trackFacts = (track) => [
  ["Position", words.whereabouts(track)],
  ["Height", words.height(track)],
  ["Course", track.velocity && words.course(track)],
];

function evidenceBars(evidence) {
  return Object.entries(evidence).map(([kind, value]) => {
    const [name, bar] = [KINDS[kind] ?? kind, el("i")];
    bar.style.width = words.percent(value);
    const title = `Chance of a drone, by ${name} alone`;
    return el("li.chance", { title }, name, el("b", words.percent(value)), el("span", bar));
  });
}

/** The part of a close-up that is worth the space, in its own pixels. */
function squareAround([x, y, w, h], { width, height }) {
  const wanted = 8 * Math.ceil(Math.max(2.2 * w * width, 2.2 * h * height, 24) / 8);
  const side = Math.min(wanted, width, height);
  const start = (middle, whole) =>
    Math.round(Math.min(Math.max(middle * whole - side / 2, 0), whole - side));
  return [start(x + w / 2, width), start(y + h / 2, height), side];
}

/** The target's own pixels, enlarged without smoothing. */
class Closeups {
  element = el("div.closeups");
  #drawn;

  async show(closeups, now) {
    const age = closeups ? now - closeups.at : 0;
    this.element.dataset.age = age > 3 ? `${words.duration(age)} old` : "";
    if (closeups === this.#drawn) return;
    this.#drawn = closeups;
    const figures = (closeups?.pictures ?? []).map(async ({ band, data, focus }) => {
      const bitmap = await decodePicture(data);
      const [left, top, side] = squareAround(focus ?? [0, 0, 1, 1], bitmap);
      const canvas = el("canvas", { width: side, height: side, role: "img" });
      canvas.ariaLabel = `The target, magnified, in ${words.BANDS[band]}`;
      canvas.getContext("2d").drawImage(bitmap, -left, -top);
      bitmap.close();
      return el("figure", canvas, el("figcaption", `${closeups.rig} ${words.BANDS[band]}`));
    });
    const ready = await Promise.all(figures);
    if (closeups === this.#drawn) this.element.replaceChildren(...ready);
  }
}

function threatCard(first, actions) {
  let alert = first;
  const [title, since, what] = [el("b.level"), el("time"), el("h3")];
  const [closeups, list, evidence] = [new Closeups(), el("dl.facts"), el("ul.evidence")];
  const button = (kind, text, act) => el(kind, { onclick: () => act(alert) }, text);
  const acknowledge = button("button.primary", "Acknowledge", (own) => actions.acknowledge(own.id));
  const overrule = button("button", "Not a drone", (own) => actions.overrule(own.track));
  const follow = button("button", "Follow", (own) => actions.follow(own.track));
  const seen = el("span.seen", icon("good"), "Acknowledged");
  const buttons = el("footer", acknowledge, seen, overrule, follow);
  const element = el(
    "article.card",
    el("header", title, since),
    what,
    closeups.element,
    list,
    evidence,
    buttons,
  );
  element.dataset.alert = alert.id;
  element.onclick = () => actions.choose(alert.track, true);

  function update(newest) {
    alert = newest;
    const { live: track, level, ended, now } = alert;
    const tag = words.isTest(alert) ? "TEST" : alert.mode === "exercise" && "EXERCISE";
    element.dataset.level = level;
    element.classList.toggle("sounding", alert.sounding);
    element.classList.toggle("ended", ended);
    refill(title, [level, tag, alert.track], () => [
      icon(level),
      `${level.toUpperCase()} ${words.shortId(alert.track)}`,
      tag && el("span.tag", tag),
    ]);
    setText(since, words.clockTime(alert.began));
    setText(what, words.threat(alert));
    closeups.show(alert.closeups, now);
    const entry =
      alert.entry > 0
        ? `In ${Math.ceil(alert.entry)} s`
        : alert.entry === 0 && (words.isPlaced(alert) ? "Has entered" : "May have entered");
    const rows = [
      ended ? ["Ended", words.ENDINGS[alert.reason] ?? alert.reason] : ["Entry", entry],
      ...trackFacts(track ?? alert),
      ["Lat, long", alert.latitude_longitude?.map((degrees) => degrees.toFixed(5)).join(", ")],
      ["Drone", `${words.percent((track ?? alert).drone)} likely`],
      ["Seen by", (track ?? alert).sensors.join(", ")],
    ];
    refill(
      list,
      level === "alarm" ? rows : rows.filter(([name]) => !ONLY_FOR_ALARMS.includes(name)),
      facts,
    );
    const chances = Object.keys(track?.evidence ?? {}).length && track.evidence;
    refill(evidence, chances || alert.evidence, (own) =>
      chances ? evidenceBars(own) : own.map((line) => el("li", line)),
    );
    acknowledge.hidden = !(alert.sounding || ended);
    seen.hidden = ended || !alert.acknowledged;
    overrule.hidden = !track || words.isTest(alert);
    follow.hidden = !track || !actions.pointed();
  }
  return { element, update };
}

function coverageCard() {
  const element = el("article.card");
  element.dataset.level = "coverage";
  const update = ({ sensors, reason, began, evidence }) =>
    refill(element, [sensors, reason, evidence], () => [
      el("header", el("b.level", icon("coverage"), "COVERAGE"), el("time", words.clockTime(began))),
      el("h3", `${sensors.map(words.partName).join(", ")} is ${reason}`),
      el("ul.evidence", ...evidence.map((line) => el("li", line))),
    ]);
  return { element, update };
}

export function showAlerts(alerts, tracks, actions) {
  keepList($("cards"), alerts, (alert) =>
    alert.level === "coverage" ? coverageCard() : threatCard(alert, actions),
  );
  keepList(
    $("overruled"),
    tracks.filter((track) => track.overruled),
    ({ id }) => {
      const undo = el("button", { onclick: () => actions.restore(id) }, "Undo");
      return {
        element: el("p", `Track ${words.shortId(id)} is silenced: not a drone`, undo),
        update() {},
      };
    },
  );
}

export function showChosen(track, actions) {
  $("chosen").hidden = !track;
  keepList($("chosen"), track ? [track] : [], ({ id }) => {
    const [title, list, evidence] = [el("h3"), el("dl.facts"), el("ul.evidence")];
    const overrule = el("button", { onclick: () => actions.toggleOverruled(id) });
    const follow = el("button", { onclick: () => actions.follow(id) }, "Follow");
    const close = iconButton("bad", "Close", () => actions.choose(null));
    const element = el(
      "div",
      el("header", title, close),
      list,
      evidence,
      el("footer", overrule, follow),
    );
    function update(own) {
      setText(title, `${tagOf(own)} ${words.shortId(id)}`);
      const more = [
        ["Drone", `${words.percent(own.drone)} likely`],
        ["Seen by", own.sensors.join(", ")],
      ];
      refill(list, [...trackFacts(own), ...more], facts);
      refill(evidence, own.evidence, evidenceBars);
      setText(overrule, own.overruled ? "Undo “not a drone”" : "Not a drone");
      follow.hidden = !actions.pointed();
    }
    return { element, update };
  });
}
