// What the browser keeps between visits. Where it allows no storage, the page just forgets.

const VERSION = 1;

/** `place` is "localStorage" or "sessionStorage". Every value is a string, empty by default. */
export function storedRecord(place, name, fields) {
  const record = Object.fromEntries(fields.map((field) => [field, ""]));
  const take = (source) => {
    for (const field of fields) {
      if (typeof source[field] === "string") record[field] = source[field];
    }
  };
  try {
    const found = JSON.parse(window[place].getItem(name));
    if (found?.version === VERSION) take(found);
  } catch {
    // Damaged or forbidden: the defaults hold.
  }
  return {
    values: record,
    save(changes) {
      take(changes);
      try {
        window[place].setItem(name, JSON.stringify({ version: VERSION, ...record }));
      } catch {
        // Full or forbidden: the changes last as long as the page.
      }
    },
  };
}
