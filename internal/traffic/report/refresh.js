// Keeps the dashboard current. It replaces the page's content in place, so the
// reader keeps their scroll position, open rows and keyboard focus.
"use strict";

const interval = 30000;
const state = document.getElementById("state");
const hosts = document.getElementById("host");

async function refresh() {
  if (document.hidden || document.getElementById("found")) return;
  if (!getSelection().isCollapsed) {
    state.textContent = "Not up to date: the page does not refresh while text is selected.";
    return;
  }
  try {
    // fetch rejects a URL that holds a user name, so leave that part out.
    const response = await fetch(location.origin + location.pathname + location.search);
    if (!response.ok) throw new Error("status " + response.status);
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
    state.textContent = "";
  } catch (error) {
    state.textContent = "Not up to date: the last refresh failed (" + error.message + ").";
  }
}

function show(fresh) {
  const focused = document.activeElement.closest("main [id]");
  const focusable = "a, summary";
  const place = focused ? [...focused.querySelectorAll(focusable)].indexOf(document.activeElement) : -1;
  const anchor = [...document.querySelectorAll("main section[id]")].find((s) => s.getBoundingClientRect().bottom > 0);
  const top = anchor?.getBoundingClientRect().top;

  for (const open of document.querySelectorAll("details[open]")) {
    fresh.getElementById(open.id)?.setAttribute("open", "");
  }
  for (const selector of ["main", "#period"]) {
    document.querySelector(selector).replaceWith(fresh.querySelector(selector));
  }
  const listed = new Set([...hosts.options].map((option) => option.value));
  hosts.append(...[...fresh.getElementById("host").options].filter((option) => !listed.has(option.value)));

  if (focused) document.getElementById(focused.id)?.querySelectorAll(focusable)[place]?.focus({ preventScroll: true });
  const moved = anchor && scrollY > 0 && document.getElementById(anchor.id);
  if (moved) scrollBy(0, moved.getBoundingClientRect().top - top);
}

// The links to other periods take along the host that the box shows.
function followHost() {
  for (const link of document.querySelectorAll(".tabs a")) {
    const query = new URLSearchParams(link.search);
    query.delete("host");
    if (hosts.value) query.set("host", hosts.value);
    link.setAttribute("href", "?" + query);
  }
}

hosts.addEventListener("change", followHost);
// After Back, a browser puts the later choice in the box, though the figures are this page's.
addEventListener("pageshow", () => {
  hosts.form.reset();
  followHost();
});
setInterval(refresh, interval);
document.addEventListener("visibilitychange", refresh);
