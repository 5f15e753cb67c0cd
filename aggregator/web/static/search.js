// Search as you type, and completion of keys and their values.
"use strict";

{
  const PAUSE_MS = 120;
  const MAX_OPTIONS = 8;
  const MAX_CHARACTERS = 30000; // the query language's own limit
  const form = document.getElementById("search");
  const input = form.elements.q;
  const list = document.getElementById("completions");
  const pasteBox = document.getElementById("paste");
  const paste = form.elements.paste;
  let keys, timer, pending;
  let options = [];
  let chosen = -1;

  async function search() {
    clearTimeout(timer);
    pending?.abort();
    const { signal } = (pending = new AbortController());
    const fields = [...new FormData(form)].filter(([, value]) => value);
    const address = `/?${new URLSearchParams(fields)}`;
    const found = document.getElementById("found");
    const length = [...input.value, ...paste.value].length;
    if (length > MAX_CHARACTERS) {
      const [size, limit] = [length, MAX_CHARACTERS].map((n) => n.toLocaleString("en"));
      const remedy = "Search for its most distinctive lines.";
      return refuse(`The query is ${size} characters long; the limit is ${limit}. ${remedy}`);
    }
    found.ariaBusy = "true";
    try {
      const response = await fetch(address, { signal });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      // Half of a value would only be refused.
      if (!response.ok && options.length) page.getElementById("found")?.replaceChildren();
      found.replaceChildren(...(page.getElementById("found") ?? page.querySelector("main")).childNodes);
      document.title = page.title;
      history.replaceState(null, "", address);
    } catch {
      if (!signal.aborted) refuse("The service has stopped. Run “aggregator web” to start it.");
      return;
    }
    announce();
  }

  function refuse(reason) {
    const notice = Object.assign(element("p", reason), { className: "notice bad" });
    document.getElementById("found").replaceChildren(notice);
    announce();
  }

  function announce() {
    const found = document.getElementById("found");
    found.ariaBusy = null;
    const outcome = found.querySelector("#total, .notice");
    document.getElementById("announcement").textContent = outcome?.textContent ?? "";
  }

  function element(tag, text) {
    return Object.assign(document.createElement(tag), { textContent: text });
  }

  // The term that ends at the caret: its key, and its value once there is a colon.
  function term() {
    const before = input.value.slice(0, input.selectionStart);
    const found = before.match(/(?<=^|[\s(]|(?:^|\s)-)([a-z_]+)(?::("[^"]*|[^\s"]*))?$/i);
    if (!found) return null;
    const value = found[2]?.replace('"', "").toLowerCase();
    return { start: found.index, key: found[1].toLowerCase(), value };
  }

  function optionsFor({ key, value }) {
    if (value === undefined) {
      // Most keys are ordinary words too, and one that is typed out needs only its colon.
      if (keys.some((one) => one.key === key)) return [];
      const named = keys.filter((one) => key.length > 1 && one.key.startsWith(key));
      return named.map((one) => ({ text: `${one.key}:`, about: one.meaning }));
    }
    const values = keys.find((one) => one.key === key)?.values ?? [];
    if (values.some((one) => one.toLowerCase() === value)) return [];
    return values
      .filter((one) => one.toLowerCase().includes(value))
      .map((one) => ({ text: `${key}:${/[\s,()]/.test(one) ? `"${one}"` : one} `, about: "" }));
  }

  function offer(offered) {
    options = offered.slice(0, MAX_OPTIONS);
    list.replaceChildren(
      ...options.map((option, at) => {
        const item = Object.assign(element("li", ""), { id: `option${at}`, role: "option" });
        item.append(element("code", option.text), element("span", option.about));
        item.onmousedown = (event) => (event.preventDefault(), accept(at));
        return item;
      }),
    );
    list.hidden = !options.length;
    input.ariaExpanded = String(!list.hidden);
    choose(-1);
  }

  function choose(at) {
    chosen = at;
    [...list.children].forEach((item, n) => (item.ariaSelected = String(n === at)));
    input.setAttribute("aria-activedescendant", list.children[at]?.id ?? "");
  }

  function accept(at) {
    const typed = term();
    if (typed) input.setRangeText(options[at].text, typed.start, input.selectionStart, "end");
    changed();
  }

  function changed() {
    const typed = term();
    offer(typed && keys ? optionsFor(typed) : []);
    searchSoon();
  }

  function searchSoon() {
    clearTimeout(timer);
    timer = setTimeout(search, PAUSE_MS);
  }

  function dismiss() {
    if (options.length && !document.getElementById("found").children.length) searchSoon();
    offer([]);
  }

  function setPaste(text) {
    paste.value = text;
    pasteBox.hidden = !text;
    searchSoon();
  }

  input.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text").trim();
    if (!/[\r\n]/.test(text)) return;
    event.preventDefault();
    input.setRangeText("");
    setPaste(text);
  });
  paste.addEventListener("input", searchSoon);
  pasteBox.querySelector("button").addEventListener("click", () => (setPaste(""), input.focus()));
  input.addEventListener("input", (event) => event.isComposing || changed());
  input.addEventListener("compositionend", changed);
  input.addEventListener("blur", dismiss);
  input.addEventListener("keydown", (event) => {
    const { key } = event;
    const count = options.length;
    if (event.isComposing) return;
    if (key === "ArrowDown" && count) choose((chosen + 1) % count);
    else if (key === "ArrowUp" && count) choose((Math.max(chosen, 0) + count - 1) % count);
    else if (key === "ArrowDown") document.querySelector("[data-stop]")?.focus();
    else if (key === "Tab" && count && !event.shiftKey) accept(Math.max(chosen, 0));
    else if (key === "Enter" && chosen >= 0) accept(chosen);
    else if (key === "Escape" && count) dismiss();
    else return;
    event.preventDefault();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    offer([]);
    search();
  });

  fetch(`/keys?token=${form.elements.token.value}`).then(async (response) => {
    if (!response.ok) return;
    keys = await response.json();
    if (document.activeElement === input && term()) offer(optionsFor(term()));
  });
}
