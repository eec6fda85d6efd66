// The page's data, and helpers that the report and the viewer share. Text is never parsed as HTML.
"use strict";

/** @type {(id: string) => HTMLElement} */
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

/** @type {(tag: string, properties?: object, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** One of a row of buttons, of which one is chosen. @type {(name: string, value: string, text: string, onchange: () => void) => HTMLElement} */
const choice = (name, value, text, onchange) =>
  element("label", {}, element("input", { type: "radio", name, value, onchange }), text);

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/**
 * raybatch writes infinity as "inf", because JSON has no number for it.
 * @type {(value?: number | string) => number | undefined}
 */
const number = (value) => ({ inf: Infinity, "-inf": -Infinity })[value] ?? value;

/** @type {(value: number | string | undefined, digits: number) => string} */
const fixed = (value, digits) => (typeof value === "string" ? value : value?.toFixed(digits) ?? "-");

/** The part of the address after `#`. @type {() => Record<string, string>} */
const addressFields = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Commas are left as they are, so that people can read the numbers. @param {Record<string, unknown>} fields */
function setAddress(fields) {
  history.replaceState(null, "", `#${new URLSearchParams(fields)}`.replaceAll("%2C", ","));
}

/** Browsers limit how often the address may change, so it follows a move after this many milliseconds. */
const ADDRESS_DELAY = 150;
