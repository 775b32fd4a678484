// A browser may forbid storage. Then nothing outlasts a reload, and all else works.
export function read(storage, name) {
  try {
    return window[storage].getItem(`hotseat.${name}`);
  } catch {
    return null;
  }
}

export function write(storage, name, value) {
  try {
    if (value) window[storage].setItem(`hotseat.${name}`, value);
    else window[storage].removeItem(`hotseat.${name}`);
  } catch {
    // See above.
  }
}
