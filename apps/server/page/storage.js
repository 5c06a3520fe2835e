// Web storage. A browser that blocks a site's data throws at the mere mention of it, and then memory stands in.

/**
 * @param {"localStorage" | "sessionStorage"} name
 * @returns {Pick<Storage, "getItem" | "setItem" | "removeItem">}
 */
function open(name) {
  try {
    if (window[name]) return window[name];
  } catch {}
  const held = new Map();
  return {
    getItem: (key) => held.get(key) ?? null,
    setItem: (key, value) => held.set(key, value),
    removeItem: (key) => held.delete(key),
  };
}

export const lasting = open("localStorage");
export const forThisTab = open("sessionStorage");
