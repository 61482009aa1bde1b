// The headline, the banner for what has stopped, and the sensors' health.

import { $, el, icon, refill, setText } from "./dom.js";
import * as words from "./words.js";

const STATES = {
  alarm: ["ALARM", "alarm"],
  caution: ["CAUTION", "caution"],
  degraded: ["DEGRADED", "coverage"],
  unknown: ["NO DATA", "coverage"],
  clear: ["CLEAR", "clear"],
};
const MODES = {
  exercise: ["EXERCISE", ": a simulation or a replay"],
  unconfigured: ["UNCONFIGURED", ": this is the example site"],
};

function faultList(faults) {
  const named = Object.entries(faults).map(
    ([part, cause]) => words.partName(part) + (cause === "failed" ? "" : ` (${cause})`),
  );
  return named.slice(0, 4).join(", ") + (named.length > 4 ? ` and ${named.length - 4} more` : "");
}

export function showBanner(health, link) {
  const lines = [];
  if (link.silence) {
    const cause = link.refusal || `nothing for ${words.duration(link.silence)}`;
    lines.push([
      "NO CONNECTION TO THE SERVER",
      `${words.capital(cause)}. This screen is not live.`,
    ]);
  } else if (health) {
    if (health.fusion !== "working") {
      const title = health.fusion === "stopped" ? "FUSION HAS STOPPED" : "WAITING FOR FUSION";
      lines.push([title, "There are no tracks, and no alerts can be raised."]);
    }
    if (Object.keys(health.faults).length) lines.push(["SENSOR DOWN", faultList(health.faults)]);
    if (health.record) lines.push(["NOT RECORDING", health.record]);
  }
  $("banner").hidden = !lines.length;
  refill($("banner"), lines, () =>
    lines.map(([title, text]) => el("p", icon("coverage"), el("b", title), el("span", text))),
  );
}

/** `alerts` come with the most urgent first. The sky is called clear only while all is working. */
export function showHeadline(alerts, health, blind) {
  const threats = alerts.filter((alert) => alert.level !== "coverage");
  const [first, failed] = [threats[0], Object.keys(health?.faults ?? {}).length];
  const unfaced = health?.unfaced ?? [];
  const alarm = first && (first.sounding || (first.level === "alarm" && !first.ended));
  const state = alarm
    ? "alarm"
    : blind
      ? "unknown"
      : first
        ? "caution"
        : failed || unfaced.length
          ? "degraded"
          : "clear";
  let summary = blind ? "The sky is not being watched from here" : "No threat in any zone";
  let detail = blind ? "" : "All sensors are working";
  if (state === "degraded") {
    [summary, detail] = [
      "A drone could be missed",
      failed
        ? `${words.counted(failed, "sensor")} not working`
        : `No camera faces ${unfaced.join(", ")}`,
    ];
  } else if (first && state !== "unknown") {
    const track = first.live ?? first;
    summary = words.threat(first);
    detail = [
      (blind || first.ended) && "Last seen",
      (track.position || track.azimuth != null) && words.whereabouts(track),
      track.position && `${words.height(track)} up`,
      track.velocity && words.course(track),
      threats.length > 1 && `and ${words.counted(threats.length - 1, "more alert")}`,
    ]
      .filter(Boolean)
      .join("  ·  ");
  }
  const lost = state === "caution" && first.ended && "LOST";
  const title = alarm && words.isTest(first) ? "TEST ALARM" : lost || STATES[state][0];
  $("headline").dataset.state = state;
  $("headline").classList.toggle("sounding", Boolean(first?.sounding));
  $("acknowledge").hidden = !(first?.sounding || first?.ended);
  refill($("state-icon"), STATES[state][1], icon);
  setText($("state"), title);
  setText($("summary"), summary);
  setText($("detail"), detail);
  setText(document.querySelector("title"), `${title} · Drone watch`);
  const mode = MODES[health?.mode];
  $("mode").hidden = !mode;
  if (mode) refill($("mode"), mode, ([name, meaning]) => [name, el("span.wide", meaning)]);
}

export function showSensors(site, health, link) {
  const blind = link.silence > 0 || health.fusion !== "working";
  const rows = site.sensors.flatMap(({ kind, parts }) =>
    parts.map((part) => ({
      part,
      kind,
      fault: (!link.silence && health.faults[part]) || (blind ? "not known" : ""),
    })),
  );
  rows.sort((one, other) => Boolean(other.fault) - Boolean(one.fault));
  const working = rows.filter((row) => !row.fault).length;
  setText($("sensor-count"), blind ? "" : `${working} of ${rows.length} working`);
  refill($("sensors"), rows, () =>
    rows.map(({ part, kind, fault }) =>
      el(
        !fault ? "li" : fault === "not known" ? "li.unknown" : "li.failed",
        { title: `${kind}: ${fault || "working"}` },
        icon(fault === "not known" ? "unknown" : fault ? "bad" : "good"),
        words.partName(part) + (fault && `: ${fault}`),
      ),
    ),
  );
  refill($("problems"), Object.entries(health.problems).sort(), (problems) =>
    problems.map(([name, problem]) => el("li", el("b", name.replace("/uav/", "")), ` ${problem}`)),
  );
}
