"use strict";

const REFRESH_MILLISECONDS = 1500;

// The link that `onnxmill up` prints has the key in its fragment, which reaches no server and so no log.
function signInFromLink() {
  const form = document.getElementById("sign-in");
  if (form && location.hash.length > 1) {
    form.elements.key.value = decodeURIComponent(location.hash.slice(1));
    history.replaceState(null, "", location.pathname + location.search);
    form.submit();
  }
}

function offerStarters() {
  document.getElementById("starters")?.addEventListener("change", ({ target }) => {
    if (target.value) document.getElementById("pipeline").value = target.value;
  });
}

// Fetches the page again, for as long as it marks a part as live.
async function keepLive() {
  let shown = document.querySelector("[data-live]")?.outerHTML;
  for (let live; (live = document.querySelector("[data-live]")); ) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
    if (document.hidden || !getSelection().isCollapsed) continue;
    const response = await fetch(location.href).catch(() => null);
    if (response?.redirected) return location.reload();
    if (!response?.ok) continue;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main > div:last-child");
    if (fresh.outerHTML !== shown) {
      shown = fresh.outerHTML;
      replaceKeepingPlace(live, fresh);
    }
  }
}

function replaceKeepingPlace(old, fresh) {
  const identify = (element) => element.id || element.getAttribute("href") || element.parentElement.id;
  const focused = old.contains(document.activeElement) && identify(document.activeElement);
  const open = new Set([...old.querySelectorAll("details[open]")].map(identify));
  for (const details of fresh.querySelectorAll("details")) details.open = open.has(identify(details));
  old.replaceWith(fresh);
  if (focused) {
    const controls = [...fresh.querySelectorAll("a, button, summary")];
    controls.find((control) => identify(control) === focused)?.focus({ preventScroll: true });
  }
}

signInFromLink();
offerStarters();
keepLive();
