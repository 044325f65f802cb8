// Changes nodes in place, so that scrolling, zoom, focus and what is open all stay as they were.

// An element with an id is matched by it, and any other node by its place.
export function mergeChildren(parent, freshParent) {
  const byId = (node) => new Map([...node.children].map((child) => [child.id, child]));
  const [olds, freshes] = [byId(parent), byId(freshParent)];
  for (const [id, old] of olds) if (id && !freshes.has(id)) old.remove();
  let next = parent.firstChild;
  const dropUpTo = (node) => {
    while (next !== node) {
      const dropped = next;
      next = next.nextSibling;
      dropped.remove();
    }
  };
  for (const fresh of [...freshParent.childNodes]) {
    if (fresh.id && olds.get(fresh.id)?.parentNode) dropUpTo(olds.get(fresh.id));
    if (next?.nodeName === fresh.nodeName && next.id === fresh.id) {
      merge(next, fresh);
      next = next.nextSibling;
    } else parent.insertBefore(fresh, next);
  }
  dropUpTo(null);
}

function merge(old, fresh) {
  // What a script has drawn is not the server's to change.
  if (old.isEqualNode(fresh) || old.dataset?.drawn === "") return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data = fresh.data);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "style") continue; // These are the reader's.
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  mergeChildren(old, fresh);
}
