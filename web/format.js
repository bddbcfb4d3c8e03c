// Numbers as the page shows them.

const THREE_DIGITS = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function count(value) {
  return THREE_DIGITS.format(Math.round(value * 10) / 10);
}

export function seconds(value) {
  return value < 0.9995 ? `${count(value * 1000)} ms` : `${count(value)} s`;
}

export function percent(share) {
  return share > 0 && share < 0.001 ? "<0.1%" : `${count(share * 100)}%`;
}
