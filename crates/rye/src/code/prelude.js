// What a script finds around it. The server trusts nothing that comes from here.
(function (
  /** @type {(line: string) => void} */ tell,
  /** @type {(line: string) => string} */ ask,
  /** @type {(milliseconds: number) => void} */ sleep,
  /** @type {ReturnType<typeof import("../../library/tools/runtimes/node/exact.mjs").exactJson>} */ json,
) {
  const { stringify, parse, strictly } = json;
  // Many tools return JSON as text, for the script to parse.
  Object.assign(JSON, { stringify, parse });
  const LOG_CHARACTERS = 100000;

  /** For what a model reads. @type {(key: string, value: unknown) => unknown} */
  const plain = (key, value) => {
    if (value instanceof Error) return { ...value, message: value.message };
    if (typeof value === "string") return value.toWellFormed();
    return typeof value === "number" && !Number.isFinite(value) ? String(value) : strictly(key, value);
  };

  /** For what a tool is given. @type {(key: string, value: unknown) => unknown} */
  const exact = (key, value) => {
    if (typeof value === "string" && !value.isWellFormed()) throw new RangeError(`The text in "${key}" is cut inside a character.`);
    return value instanceof Error ? plain(key, value) : strictly(key, value);
  };

  /** @param {any} answer */
  const unwrap = (answer) => {
    if (!answer.error) return answer.data;
    const { error: message, ...details } = answer.error;
    throw Object.assign(new Error(message), details);
  };
  /** @param {object} request */
  const request = (request) => parse(ask(stringify({ ...request, stack: new Error().stack }, exact)));

  /** @param {string[]} path @returns {any} */
  const toolAt = (path) =>
    new Proxy(() => {}, {
      get: (_, name) => (typeof name === "string" && name !== "then" && name !== "toJSON" ? toolAt([...path, name]) : undefined),
      apply: (_, __, [params]) => unwrap(request({ calls: [[path, params]] })[0]),
    });

  let logged = 0;
  /** @param {string} label @returns {(...values: unknown[]) => void} */
  const logger =
    (label) =>
    (...values) => {
      if (logged > LOG_CHARACTERS) return;
      const texts = values.map((value) => (typeof value === "object" && !(value instanceof Error) ? stringify(value, plain) : String(value)));
      const line = (label + texts.join(" ")).slice(0, LOG_CHARACTERS - logged);
      logged += line.length + 10;
      tell(stringify({ log: logged > LOG_CHARACTERS ? `${line} … the rest of the log is dropped` : line }, plain));
    };

  /** @type {Map<number, {due: number, action: () => void}>} */
  const timers = new Map();
  let lastTimer = 0;

  /** @type {Map<unknown, unknown>} */
  const unhandled = new Map();

  /** @param {string | string[]} ids */
  const signatures = (ids) => unwrap(request({ signatures: [ids].flat() }));
  Object.assign(globalThis, {
    /** @param {string} id @param {unknown} params */
    call: (id, params) => unwrap(request({ calls: [[id, params]] })[0]),
    /** @param {Iterable<[string, unknown]>} calls @param {{settle?: boolean}} [options] */
    callAll: (calls, options) => request({ calls: [...calls] }).map(options?.settle ? Object : unwrap),
    /** @param {string} query @param {object} options */
    search: (query, options) => unwrap(request({ search: { ...options, query } })),
    signatures,
    __getToolInterface: signatures,
    /** @param {unknown} promise @param {unknown} reason @param {boolean} isHandled */
    __rejected: (promise, reason, isHandled) => void (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason)),
    console: { log: logger(""), debug: logger(""), info: logger("[INFO] "), warn: logger("[WARN] "), error: logger("[ERROR] ") },
    /** @param {(...values: unknown[]) => void} action @param {unknown[]} values */
    setTimeout(action, delay = 0, ...values) {
      timers.set(++lastTimer, { due: Date.now() + (Number(delay) || 0), action: () => action(...values) });
      return lastTimer;
    },
    /** @param {number} timer */
    clearTimeout: (timer) => timers.delete(timer),
  });

  /** @param {any} thrown */
  const failed = (thrown) => {
    const message = thrown instanceof Error ? String(thrown) : thrown === null ? "InternalError: out of memory" : `It threw ${stringify(thrown, plain)}`;
    return stringify({ failed: { message, stack: thrown?.stack, call: thrown?.call_number } }, plain);
  };

  return {
    /** @param {() => Promise<unknown>} body @param {string} params @param {string[]} folders */
    async start(body, params, folders) {
      const given = Object.fromEntries(folders.filter((name) => !(name in globalThis)).map((name) => [name, toolAt([name])]));
      Object.assign(globalThis, given, { params: parse(params) });
      try {
        const result = await body();
        // What it started and did not wait for, as in `forEach(async …)`, still counts. A timer runs after all that.
        await new Promise((action) => timers.set(0, { due: 0, action: () => action(null) }));
        return [...unhandled.values()].map(failed)[0] ?? stringify({ finished: { result } }, plain);
      } catch (/** @type {any} */ thrown) {
        return failed(thrown);
      }
    },
    /** Runs the next timer, and returns whether there was one. */
    wake() {
      const [next] = [...timers].sort(([, a], [, b]) => a.due - b.due);
      if (!next) return false;
      timers.delete(next[0]);
      sleep(Math.max(0, next[1].due - Date.now()));
      next[1].action();
      return true;
    },
  };
});
