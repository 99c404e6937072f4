// Elements are built here and nowhere else. A child that is a string stays text.

function filled(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  show(element, children);
  return element;
}

export const html = (tag, properties = {}, ...children) =>
  filled(document.createElement(tag), properties, children);
export const svg = (tag, properties = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
export const byId = (id) => document.getElementById(id);

// Children may be nested in arrays. Those that are false, null or empty are left out.
export function show(element, ...children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...present);
}

// Calls `act` with the element's width, once it has one and whenever that changes.
export function onWidth(element, act) {
  let known = 0;
  new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width || contentRect.width === known) return;
    known = contentRect.width;
    requestAnimationFrame(() => act(known));
  }).observe(element);
}
