// The page itself. Whatever a user typed reaches it only through textContent.

import { Sunward } from "./sunward.js";

const MEASURE_EVERY_MS = 30_000;
const $ = (selector, within = document) => within.querySelector(selector);
const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);

async function backend(path, init) {
  const response = await fetch(path, init);
  if (!response.ok) throw new Error(`the backend answered ${response.status}`);
  return response.json();
}

const { customer, regions } = await backend("/api/session");
const sunward = new Sunward(regions, (region) =>
  backend(`/api/credentials?region=${region}`, { method: "POST" }),
);
const ORDERS = "/tables/orders/items";
const pathOf = (orderId) => [ORDERS, ...[customer, orderId].map(encodeURIComponent)].join("/");

async function call(path, init) {
  const began = performance.now();
  const response = await sunward.fetch(path, init);
  if (!response.ok) throw new Error((await response.json()).detail);
  showAnswer(init?.method ?? "GET", response, performance.now() - began);
  return response;
}

async function load() {
  const query = `key=${encodeURIComponent(customer)}&order=desc&limit=50`;
  const { items } = await (await call(`${ORDERS}?${query}`)).json();
  $("#orders").replaceChildren(...items.map(orderRow));
  $("#empty").hidden = items.length > 0;
}

// Kept until the order is placed, so that trying again after a failure cannot place two.
let pendingId;

async function place({ product, total }) {
  pendingId ??= `${new Date().toISOString()}-${crypto.randomUUID().slice(0, 8)}`;
  const body = JSON.stringify({ product: product.value, total: total.valueAsNumber });
  await call(pathOf(pendingId), { method: "PUT", body, repeatable: true });
  pendingId = undefined;
  product.form.reset();
}

/** Runs a step and then reloads the list. A failure leaves what was typed in place. */
async function attempt(step) {
  $("fieldset").disabled = true; // or a second click would place a second order
  try {
    await step?.();
    await load();
    $("#error").textContent = "";
  } catch (error) {
    $("#error").textContent = error.message;
  } finally {
    $("fieldset").disabled = false;
    showRegions();
  }
}

function orderRow({ orderId, product, total }) {
  const row = copyOf("#order");
  $(".product", row).textContent = product ?? orderId;
  $(".total", row).textContent = Number(total ?? 0).toFixed(2);
  $("button", row).onclick = () =>
    attempt(() => call(pathOf(orderId), { method: "DELETE", repeatable: true }));
  return row;
}

function showAnswer(method, { headers }, ms) {
  const row = copyOf("#answer");
  $(".method", row).textContent = method;
  $(".region", row).textContent = headers.get("Sunward-Region");
  $(".cache", row).textContent = $(".cache", row).dataset.cache = headers.get("X-Cache") ?? "";
  $(".ms", row).textContent = `${Math.round(ms)} ms`;
  $("#answers").replaceChildren(row, ...[...$("#answers").children].slice(0, 5));
}

function showRegions() {
  const rows = sunward.regions.map((region) => {
    const row = copyOf("#region");
    const isUp = region.ms < Infinity;
    row.dataset.state = !isUp ? "down" : region === sunward.current ? "current" : "standby";
    $(".name", row).textContent = region.name;
    $(".state", row).textContent = row.dataset.state === "current" ? "in use" : "";
    $(".ms", row).textContent = isUp ? `${Math.round(region.ms)} ms` : "down";
    return row;
  });
  $("#regions").replaceChildren(...rows);
  const time = new Date(sunward.renewsAt).toLocaleTimeString([], { timeStyle: "short" });
  $("#renewal").textContent = sunward.renewsAt ? `Credentials renew after ${time}.` : "";
}

$("#customer").textContent = customer;
$("#refresh").onclick = () => attempt();
$("form").onsubmit = async (event) => {
  event.preventDefault();
  await attempt(() => place(event.target.elements));
  event.target.elements.product.focus();
};
sunward.addEventListener("change", showRegions);
setInterval(() => document.hidden || sunward.measure(), MEASURE_EVERY_MS);
await attempt(() => sunward.measure());
