// Building blocks of the page. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Leaves equal text alone, so that a selection survives and a live region stays silent. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Makes `parent` hold one child for each item, in order. A child whose key stays is kept, and with
 * it the keyboard's focus; `update` brings it up to date.
 */
export function keepInStep(parent, items, { key, create, update }) {
  const wanted = new Set(items.map(key));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.dataset.key)) kept.set(child.dataset.key, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const item of items) {
    const child = kept.get(key(item)) ?? create(item);
    child.dataset.key = key(item);
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
    update?.(child, item);
  }
}

export function duration(seconds) {
  if (seconds === null) return "–";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  return `${Number(seconds.toFixed(seconds < 100 ? 1 : 0))} s`;
}
