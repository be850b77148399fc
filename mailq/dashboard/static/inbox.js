// Keeps the reader's place in the inbox, from page to page and through live updates. The pages work without it.
"use strict";

(() => {
  const seen = new WeakSet();

  // Runs `restore` once for each element, with what was remembered under its key, and a way to remember more.
  function keep(element, key, restore) {
    if (!element || seen.has(element)) return;
    seen.add(element);
    restore(JSON.parse(sessionStorage.getItem(key)), (value) => sessionStorage.setItem(key, JSON.stringify(value)));
  }

  // The list's own page opens the newest mail. From then on it asks for that one, whatever else arrives.
  function pinOpenMail() {
    const open = document.querySelector("#open[data-address]");
    if (!open) return;
    if (document.body.dataset.here === open.dataset.address) return;
    document.body.dataset.here = open.dataset.address;
    history.replaceState(null, "", open.dataset.address);
  }

  // By the topmost row in sight, since others may have arrived above it.
  function keepListScroll() {
    const list = document.querySelector("#list .rows");
    keep(list, `list ${list.dataset.name}`, (place, remember) => {
      const offset = (row) => row.getBoundingClientRect().top - list.getBoundingClientRect().top;
      const row = place && [...list.children].find((one) => one.dataset.key === place.key);
      if (row) list.scrollTop += offset(row) - place.offset;
      const current = list.querySelector("[aria-current]");
      if (current && (offset(current) + current.offsetHeight < 0 || offset(current) > list.clientHeight)) {
        list.scrollTop += offset(current);
      }
      addEventListener("pagehide", () => {
        const top = list.scrollTop && [...list.children].find((one) => offset(one) >= 0);
        remember(top ? { key: top.dataset.key, offset: offset(top) } : null);
      });
    });
  }

  function keepSwitches() {
    for (const box of document.querySelectorAll(".viewer .switch input")) {
      keep(box, box.name, (checked, remember) => {
        box.checked = Boolean(checked);
        box.addEventListener("change", () => remember(box.checked));
      });
    }
  }

  // A saved template gets a new frame. Only a template's frame lets this page in; a mail's does not.
  function keepFrameScroll() {
    const frame = document.querySelector(".viewer iframe[sandbox~=allow-same-origin]");
    keep(frame, `frame ${document.getElementById("open").dataset.key}`, (top, remember) => {
      const restore = () => {
        const inner = frame.contentWindow;
        inner.scrollTo(0, top ?? 0);
        const timer = setInterval(() => (frame.isConnected ? remember(inner.scrollY) : clearInterval(timer)), 100);
      };
      if (frame.contentDocument?.readyState === "complete" && frame.contentDocument.URL !== "about:blank") restore();
      else frame.addEventListener("load", restore, { once: true });
    });
  }

  function keepPlace() {
    pinOpenMail();
    keepListScroll();
    keepSwitches();
    keepFrameScroll();
  }

  keepPlace();
  document.addEventListener("refreshed", keepPlace);
})();
