// The normal forms of targets and changes, as docs/attributes.md defines them.
import { posix } from "node:path";
import { domainToASCII } from "node:url";

import { canonical, type Json, parseExactly } from "./digests.js";

const NORMALIZERS = new Map(
  Object.entries({ path, file: path, folder: path, url, host, email }),
);
const DEFAULT_PORTS = new Map(Object.entries({ http: 80, https: 443, ws: 80, wss: 443, ftp: 21 }));
// Scheme, host, port, path and query. Not `new URL`, which rewrites more than the contract does.
const URL_PARTS =
  /^([a-z][a-z\d+.-]*):\/\/(?:[^/?#]*@)?(\[[^\]/]+\]|[^:/?#]+)(?::(\d*))?(\/[^?#]*)?(?:\?([^#]*))?(?:#.*)?$/i;

export function normalizeTarget(target: string): string {
  const [, kind = "", value = ""] = /^([^:]*):(.+)$/s.exec(target) ?? [];
  const normalize = NORMALIZERS.get(kind);
  return normalize ? `${kind}:${normalize(value)}` : target;
}

export function normalizeChange(change: Record<string, Json>): Record<string, Json> {
  const terms = Object.entries(change).map(([term, value]) => [term, structure(value) ?? time(amount(value))]);
  return Object.fromEntries(terms);
}

function structure(value: Json): Json | undefined {
  if (typeof value !== "string" || !/^[{[]/.test(value)) return undefined;
  const names = (json: string) => json.match(/"(?:[^"\\]|\\.)*"\s*:?/g)?.filter((t) => t.endsWith(":"));
  try {
    const parsed = parseExactly(value);
    // A repeated name can be read two ways, so such a text stays text.
    return names(value)?.length === names(canonical(parsed))?.length ? parsed : undefined;
  } catch {
    return undefined;
  }
}

function time(value: Json): Json {
  const shape = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.(\d{1,6}))?(Z|[+-]\d\d:\d\d)?$/;
  const [, day, clock, fraction = "", zone] = (typeof value === "string" && shape.exec(value)) || [];
  const inUtc = (offset: string) => new Date(`${day}T${clock}${offset}`).toJSON()?.slice(0, 19);
  // JavaScript reads 30 February as a day in March.
  if (inUtc("Z") !== `${day}T${clock}` || !inUtc(zone ?? "Z")) return value;
  const micros = Number(fraction) ? `.${fraction.padEnd(6, "0")}` : "";
  return `${inUtc(zone ?? "Z")}${micros}${zone ? "Z" : ""}`;
}

function amount(value: Json): Json {
  if (typeof value !== "string" || !/^-?(0|[1-9]\d{0,99})(\.\d{1,99})?$/.test(value)) return value;
  const text = value.includes(".") ? value.replace(/\.?0*$/, "") : value;
  if (!text.includes(".")) return BigInt(text);
  const digits = (number: string) => number.replace(/e.*|[-.]/g, "").replace(/^0+/, "");
  return digits(String(Number(text))) === digits(text) ? Number(text) : text;
}

function path(text: string): string {
  if (/^[a-z]:[\\/]/i.test(text)) {
    return text.slice(0, 2).toLowerCase() + path(text.slice(2).replaceAll("\\", "/"));
  }
  return posix.normalize(text).replace(/(?<=.)\/$/, "");
}

function url(text: string): string {
  const parts = /[\\\p{C}]/u.test(text) ? null : URL_PARTS.exec(text.trim());
  if (!parts) return text;
  const [, written = "", name = "", port, steps = "/", query] = parts;
  const scheme = written.toLowerCase();
  const shownPort = port && Number(port) !== DEFAULT_PORTS.get(scheme) ? `:${Number(port)}` : "";
  const shownQuery = query ? `?${escaped(query)}` : "";
  return `${scheme}://${domain(name)}${shownPort}${withoutDots(escaped(steps))}${shownQuery}`;
}

function escaped(text: string): string {
  return text
    .replace(/[^\w.~%/?:@!$&'()*+,;=-]/gu, encodeURIComponent)
    .replace(/%([\da-f]{2})/gi, (escape, hex: string) => {
      const character = String.fromCharCode(parseInt(hex, 16));
      return /[\w.~-]/.test(character) ? character : escape.toUpperCase();
    });
}

function withoutDots(steps: string): string {
  const kept: string[] = [];
  for (const step of steps.split("/").slice(1)) {
    if (step === "..") kept.pop();
    else if (step !== ".") kept.push(step);
  }
  if (/\/\.\.?$/.test(steps)) kept.push("");
  return `/${kept.join("/")}`;
}

function host(text: string): string {
  if (!text.includes("://")) return domain(text);
  const name = text.includes("\\") ? undefined : URL_PARTS.exec(text.trim())?.[2];
  return name ? domain(name.replace(/^\[|\]$/g, "")) : text;
}

function domain(name: string): string {
  const composed = name.trim().normalize("NFKC").toLowerCase().replaceAll("\u3002", ".");
  const labels = composed.replace(/\.$/, "").split(".");
  return labels.map((label) => (/[^\0-\x7f]/.test(label) && domainToASCII(label)) || label).join(".");
}

function email(text: string): string {
  const named = /^(?:"[^"@]*"\s*|[^<>@,;"]*)<([^<>]*)>$/.exec(text.trim());
  const bare = (named?.[1] ?? text).trim().replace(/^mailto:/, "");
  const [, user, name] = /^([^\s@<>,;]+)@([^\s@<>,;]+)$/.exec(bare) ?? [];
  return user && name ? `${user.replace(/[A-Z]/g, (c) => c.toLowerCase())}@${domain(name)}` : text;
}
