// Keeps the dashboard current. It replaces the page's content in place, so the
// reader keeps their scroll position, open rows and keyboard focus.
"use strict";

const interval = 30000;
const state = document.getElementById("state");

async function refresh() {
  if (document.hidden || !getSelection().isCollapsed) return;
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
  const hosts = document.getElementById("host");
  const listed = new Set([...hosts.options].map((option) => option.value));
  hosts.append(...[...fresh.getElementById("host").options].filter((option) => !listed.has(option.value)));

  if (focused) document.getElementById(focused.id)?.querySelectorAll(focusable)[place]?.focus({ preventScroll: true });
  const moved = anchor && scrollY > 0 && document.getElementById(anchor.id);
  if (moved) scrollBy(0, moved.getBoundingClientRect().top - top);
}

setInterval(refresh, interval);
document.addEventListener("visibilitychange", refresh);
