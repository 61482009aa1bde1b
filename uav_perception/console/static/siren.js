// The alarm's sound. It is one looping buffer, so a background tab's slow timers cannot break it.

import { $, el, icon, refill } from "./dom.js";

const NOTES = [988, 740, 988, 740, 0, 0];
const NOTE_SECONDS = 0.2;

const audio = new AudioContext();
const length = Math.round(NOTE_SECONDS * audio.sampleRate);
const tune = audio.createBuffer(1, NOTES.length * length, audio.sampleRate);
tune.copyToChannel(
  Float32Array.from({ length: tune.length }, (_, index) => {
    const within = index % length;
    const phase = (2 * Math.PI * NOTES[Math.floor(index / length)] * within) / audio.sampleRate;
    const fade = Math.min(1, within / 300, (length - within) / 900);
    return 0.5 * fade * (Math.sin(phase) + Math.sin(3 * phase) / 3);
  }),
  0,
);

let source = null;

export function sound(wanted) {
  if (wanted && !source) {
    source = new AudioBufferSourceNode(audio, { buffer: tune, loop: true });
    source.connect(audio.destination);
    source.start();
  } else if (!wanted && source) {
    source.stop();
    source = null;
  }
}

function showState() {
  const blocked = audio.state !== "running";
  Object.assign($("sound"), { hidden: false, className: blocked ? "blocked" : "" });
  $("sound").title = blocked ? "The browser blocks sound until you press something" : "Hear it";
  refill($("sound"), blocked, () =>
    blocked
      ? [icon("mute"), el("span", "SOUND OFF", el("span.wide", ": press here"))]
      : [icon("loud"), "Sound on"],
  );
}

audio.onstatechange = showState;
showState();
for (const gesture of ["click", "keydown"]) addEventListener(gesture, () => audio.resume(), true);
$("sound").onclick = () => {
  const sample = new AudioBufferSourceNode(audio, { buffer: tune });
  sample.connect(audio.destination);
  sample.start(0, 0, NOTE_SECONDS);
};
