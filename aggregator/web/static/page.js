// What every page gains from scripts: the theme, keys, copying, and following the outline.
// It runs before the first paint, so that a chosen theme does not flash.
"use strict";

{
  const root = document.documentElement;
  const all = (selector) => [...document.querySelectorAll(selector)];
  root.classList.add("has-script");
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  // A bookmark's token died with its service. Storage, unlike a cookie, is this port's alone.
  const address = new URL(location);
  if (root.dataset.token) localStorage.token = root.dataset.token;
  else if (localStorage.token && localStorage.token !== address.searchParams.get("token")) {
    address.searchParams.set("token", localStorage.token);
    location.replace(address);
  }

  function switchTheme() {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? usual) === "dark" ? "light" : "dark";
    localStorage.theme = root.dataset.theme === usual ? "" : root.dataset.theme;
  }

  async function copy(button) {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }

  function step(by) {
    const stops = all("[data-stop]");
    const at = stops.indexOf(document.activeElement);
    const inView = stops.findIndex((stop) => stop.getBoundingClientRect().top >= 0);
    const below = inView < 0 ? stops.length : inView;
    const next = stops[at < 0 ? below + Math.min(by, 0) : at + by];
    if (next) return stopAt(next);
    const beyond = document.querySelector(by > 0 ? "[rel=next]" : "[rel=prev]");
    if (beyond) sessionStorage.arriving = by > 0 ? 0 : -1;
    beyond?.click();
  }

  function stopAt(stop) {
    stop?.focus({ preventScroll: true });
    stop?.scrollIntoView({ block: stop.matches("a") ? "center" : "start" });
  }

  function eventBeingRead() {
    const events = all(".event");
    return events.findLast((event) => event.getBoundingClientRect().top < 200) ?? events[0];
  }

  // Leaving a lens shows the same event among all the others.
  function keepPlace(link) {
    const idx = eventBeingRead()?.id.slice(1);
    if (!idx || !address.searchParams.has("lens")) return;
    const target = new URL(link.href);
    target.searchParams.set("at", idx);
    target.hash = `m${idx}`;
    link.href = target;
  }

  // A chart is one stop for Tab, however many marks it has.
  function stepInChart(target, by) {
    const marks = [...target.closest("svg").querySelectorAll("a")];
    const at = marks.indexOf(target);
    (at < 0 ? marks.at(Math.min(by, 0)) : marks[at + by])?.focus();
  }

  function followOutline() {
    root.classList.toggle("is-scrolled", scrollY > 60);
    const read = eventBeingRead();
    const turn = all(".outline a").findLast((link) => +link.dataset.idx <= +read?.id.slice(1));
    if (!turn || turn.ariaCurrent) return;
    document.querySelector(".outline [aria-current]")?.removeAttribute("aria-current");
    turn.ariaCurrent = "true";
    const outline = turn.closest(".outline");
    const offset = turn.getBoundingClientRect().top - outline.getBoundingClientRect().top;
    outline.scrollTop += offset - outline.clientHeight / 3;
  }

  addEventListener("click", ({ target }) => {
    if (target.closest("#theme")) switchTheme();
    if (target.dataset.copy) copy(target);
    if (target.matches("[aria-label=Lenses] a:first-child")) keepPlace(target);
  });

  // A mark's figures are a tooltip, which the keyboard does not bring up.
  addEventListener("focusin", ({ target }) => {
    const chart = target.closest("svg");
    if (!chart || target === chart) return;
    document.querySelector(".readout")?.remove();
    const figures = { className: "readout", textContent: target.querySelector("title").textContent };
    chart.parentElement.append(Object.assign(document.createElement("p"), figures));
  });

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (target.matches("input, textarea")) {
      if (key !== "Escape") return;
      target.blur();
    } else if (key === "/") {
      const field = document.querySelector("input[type=search]");
      if (!field) return document.querySelector(".brand").click();
      field.focus();
      field.select();
    } else if (key === "ArrowUp" && target === document.querySelector("a[data-stop]")) {
      document.querySelector("input[type=search]").focus();
    } else if (key === "j" || (key === "ArrowDown" && target.matches("a[data-stop]"))) step(1);
    else if (key === "k" || (key === "ArrowUp" && target.matches("a[data-stop]"))) step(-1);
    else if (key === "ArrowRight" && target.closest("svg")) stepInChart(target, 1);
    else if (key === "ArrowLeft" && target.closest("svg")) stepInChart(target, -1);
    else if (key === "n" || key === "p") document.querySelector(`[data-key=${key}]`)?.click();
    else return;
    event.preventDefault();
  });

  addEventListener("DOMContentLoaded", () => {
    const focus = document.querySelector(".focus");
    const mark = focus?.querySelector("mark");
    const [visit] = performance.getEntriesByType("navigation");
    const { arriving } = sessionStorage;
    delete sessionStorage.arriving;
    if (arriving) addEventListener("load", () => stopAt(all("[data-stop]").at(arriving)));
    else if (visit.type === "navigate") {
      // After the browser's own jump to the anchor, which may leave a match far down out of sight.
      addEventListener("load", () => {
        if (focus?.matches(".event")) focus.scrollIntoView();
        mark?.scrollIntoView({ block: "nearest" });
      });
    }
    if (!document.querySelector(".outline")) return;
    addEventListener("scroll", followOutline, { passive: true });
    requestAnimationFrame(followOutline);
  });
}
