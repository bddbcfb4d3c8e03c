// A scale fits a plot's values. It has evenly spaced `ticks` from the top, and `height` from 0 to 1.

/** From 0 to an even, round number. */
export function linearScale(values) {
  const most = Math.max(2, ...values);
  const power = 10 ** Math.floor(Math.log10(most));
  const top = power * [1, 2, 4, 6, 8, 10].find((digit) => digit * power >= most);
  return { ticks: [top, top / 2, 0], height: (value) => value / top };
}

export function shareScale() {
  return { ticks: [1, 0.5, 0], height: (share) => share };
}

/** By decades, since a first token can take a thousand times a later one. */
export function logScale(values) {
  const exponents = values.filter((value) => value > 0).map(Math.log10);
  const low = Math.floor(Math.min(-2, ...exponents));
  const needed = Math.ceil(Math.max(low + 2, ...exponents)) - low;
  // More than four ticks would not fit.
  const stride = Math.ceil(needed / 3);
  const steps = Math.ceil(needed / stride);
  return {
    ticks: Array.from({ length: steps + 1 }, (_, index) => 10 ** (low + stride * (steps - index))),
    height: (value) => Math.max(0, Math.log10(value) - low) / (stride * steps),
  };
}
