// Figures as text.
/* exported count, exact, hitRatio, percent, wholePercent, bytes, duration, age, exactTime */
"use strict";

/**
 * @param {Intl.NumberFormatOptions} options
 * @returns {(n: number) => string}
 */
function formatter(options) {
  const numbers = new Intl.NumberFormat("en", options);
  return n => numbers.format(n);
}

const count = formatter({notation: "compact", maximumSignificantDigits: 3});
const exact = formatter({});
const percent = formatter({style: "percent", maximumFractionDigits: 1});
const wholePercent = formatter({style: "percent"});

/** @param {{hits: number, misses: number}} reads */
function hitRatio({hits, misses}) {
  return hits + misses ? percent(hits / (hits + misses)) : "–";
}

/**
 * Returns a function that writes a number in the largest unit that it reaches.
 * @param {[number, string][]} units the smallest first
 * @returns {(n: number) => string}
 */
function scaled(units) {
  return n => {
    const [size, unit] = units.findLast(([size]) => n >= size) ?? units[0];
    return `${Number((n / size).toPrecision(n / size < 1000 ? 3 : 4))} ${unit}`;
  };
}

const bytes = scaled([[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);
const duration = scaled([[1e-6, "µs"], [1e-3, "ms"], [1, "s"], [60, "min"], [3600, "h"], [86400, "d"]]);

/** @type {[number, string][]} */
const TIME_UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

/**
 * A rough time, in one unit: "3 h".
 * @param {number} seconds
 */
function age(seconds) {
  const [size, unit] = TIME_UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/**
 * A time to the second: "2 d 23 h 59 min 58 s".
 * @param {number} seconds
 */
function exactTime(seconds) {
  const parts = [];
  let left = Math.floor(seconds);
  for (const [size, unit] of TIME_UNITS) {
    if (seconds >= size || size === 1) parts.push(`${Math.floor(left / size)} ${unit}`);
    left %= size;
  }
  return parts.join(" ");
}
