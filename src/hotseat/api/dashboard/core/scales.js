// A scale has three `marks` from top to bottom, and gives a value's `height` from 0 to 1.

/** From 0 to a round number, whose half is round too. */
export function linear(values, least) {
  const most = Math.max(least, ...values);
  const power = 10 ** Math.floor(Math.log10(most));
  const top = power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= most * 0.9999);
  return { marks: [top, top / 2, 0], height: (value) => value / top };
}

/** Over an even number of powers of ten, so that the middle mark is one too. */
export function logarithmic(values, least) {
  const powers = values.filter((value) => value != null).map((value) => Math.log10(Math.max(least, value)));
  const low = Math.floor(powers.length ? Math.min(...powers) : Math.log10(least));
  const half = Math.max(1, Math.ceil((Math.max(low, ...powers) - low) / 2));
  return {
    marks: [10 ** (low + 2 * half), 10 ** (low + half), 10 ** low],
    height: (value) => (Math.log10(Math.max(least, value)) - low) / (2 * half),
  };
}
