// JSON in which no number is rounded. Node tools and Code Mode's scripts both use it.

export function exactJson() {
  const { parse, stringify } = JSON;
  // On its way through the engine's own JSON, such a number is a string that starts with this.
  const mark = `exact${Math.random().toString(36).slice(2)}:`;
  /** The large doubles that arrived as doubles, and so have lost nothing here. */
  const received = new Set();

  /** A decimal with more digits than a double has. It counts as the nearest double, and is passed on as it came. */
  class Decimal extends Number {
    #text;
    /** @param {string} text */
    constructor(text) {
      super(text);
      this.#text = text;
    }
    toString() {
      return this.#text;
    }
  }

  /** @param {string} text */
  const digits = (text) => text.replace(/[eE].*|[-.]/g, "").replace(/^0+|0+$/g, "");

  /** @param {string} text */
  const fitsDouble = (text) => {
    const value = Number(text);
    if (!/[.eE]/.test(text)) return Number.isSafeInteger(value);
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER) received.add(value);
    return digits(String(value)) === digits(text);
  };

  /** @param {number} value */
  const mayBeRounded = (value) =>
    Math.abs(value) > Number.MAX_SAFE_INTEGER && !received.has(value) && (Math.abs(value) < 1e21 || digits(String(value)).length > 15);

  /** @typedef {(this: any, key: string, value: any) => any} Edit */
  return {
    /** An integer that a double cannot hold becomes a BigInt. @param {string} text @param {Edit} [reviver] */
    parse(text, reviver) {
      if (!/\d[\d.]{15}|\d[eE][+-]?\d\d/.test(text)) return parse(text, reviver);
      let inString = false;
      const marked = String(text).replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
        if (token === '"') inString = !inString;
        return inString || Number.isNaN(Number(token)) || fitsDouble(token) ? token : `"${mark}${token}"`;
      });
      if (marked === text) return parse(text, reviver);
      return parse(marked, function (key, value) {
        const number = typeof value === "string" && value.startsWith(mark) && value.slice(mark.length);
        const exact = number ? (/[.eE]/.test(number) ? new Decimal(number) : BigInt(number)) : value;
        return reviver ? reviver.call(this, key, exact) : exact;
      });
    },

    /** A BigInt becomes an integer. @param {unknown} whole @param {Edit | null} [replacer] @param {number} [indent] */
    stringify(whole, replacer, indent) {
      if (Array.isArray(replacer)) return stringify(whole, replacer, indent);
      let isMarked = false;
      const text = stringify(
        whole,
        function (key, given) {
          const value = replacer ? replacer.call(this, key, given) : given;
          if (Number.isFinite(value) && mayBeRounded(value)) {
            throw new RangeError(`${value} is too large to be exact. Write it as a BigInt, such as 123n, or as text.`);
          }
          const isExact = typeof value === "bigint" || value instanceof Decimal;
          isMarked ||= isExact;
          return isExact ? `${mark}${value}` : value;
        },
        indent,
      );
      return isMarked ? text.replace(new RegExp(`"${mark}([^"]*)"`, "g"), "$1") : text;
    },

    /** Makes JSON of maps and sets, and refuses what would turn into null. @type {Edit} */
    strictly(key, value) {
      if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`JSON cannot hold the ${value} in "${key}".`);
      if (value instanceof Map) return Object.fromEntries(value);
      return value instanceof Set ? [...value] : value;
    },
  };
}
