// Selects a command when it gets the focus, and gives the focus back after a refresh.
addEventListener("focusin", ({target}) => {
  if (target.matches("code")) getSelection().selectAllChildren(target);
});
const stopsLike = (part, text) =>
  [...document.getElementById(part)?.querySelectorAll("a, code") ?? []].filter(e => e.textContent == text);
addEventListener("pagehide", () => {
  const focused = document.activeElement, part = focused.closest("[id]")?.id;
  const text = part && focused.textContent;
  sessionStorage.setItem(location.href, JSON.stringify([part, text, stopsLike(part, text).indexOf(focused)]));
});
const [part, text, index] = JSON.parse(sessionStorage.getItem(location.href)) ?? [];
stopsLike(part, text)[index]?.focus({preventScroll: true});
