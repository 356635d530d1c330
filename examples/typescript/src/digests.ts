// Canonical JSON, keyed digests and signatures, as docs/contract.md defines them.
import { createHash, createHmac, createPrivateKey, createPublicKey, sign } from "node:crypto";

export type Json = null | boolean | number | bigint | string | Json[] | { [name: string]: Json };
export type Kind = "arguments" | "target" | "change" | "content";

// RFC 8785 was modelled on JavaScript: its numbers, escapes and key order are the language's own.
export function canonical(value: Json): string {
  if (typeof value === "number" || typeof value === "bigint") return String(value);
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  const members = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([name, item]) => `${JSON.stringify(name)}:${canonical(item)}`).join(",")}}`;
}

export class DigestKey {
  readonly id: string;
  readonly #secret: Buffer;

  constructor(hex: string) {
    this.#secret = keyBytes(hex);
    this.id = this.#mac("key-id").slice(0, 8);
  }

  digest(kind: Kind, value: Json): string {
    return this.#mac(`${kind}\0${canonical(value)}`).slice(0, 32);
  }

  #mac(text: string): string {
    return createHmac("sha256", this.#secret).update(text).digest("hex");
  }
}

const PKCS8_ED25519 = Buffer.from("302e020100300506032b657004220420", "hex");

// Lists in `attributes` must be sorted already.
export function signature(seedHex: string, attributes: Record<string, string | number>): string {
  const der = Buffer.concat([PKCS8_ED25519, keyBytes(seedHex)]);
  const key = createPrivateKey({ key: der, format: "der", type: "pkcs8" });
  const publicKey = createPublicKey(key).export({ format: "der", type: "spki" }).subarray(-32);
  const name = createHash("sha256").update(publicKey).digest("hex").slice(0, 8);
  const signed = sign(null, Buffer.from(canonical(attributes)), key);
  return `ed25519:${name}:${signed.toString("base64")}`;
}

function keyBytes(hex: string): Buffer {
  if (!/^([0-9a-f]{2}){32,}$/i.test(hex)) {
    throw new Error("expected one key in hex, as `otel-evidence keygen` prints it");
  }
  return Buffer.from(hex, "hex");
}

// JSON.parse would round a long integer, and refuse NaN.
export function parseExactly(json: string): Json {
  const marked = json.replace(/"(?:[^"\\]|\\.)*"|-?[\d.]+(?:e[+-]?\d+)?|NaN|-?Infinity/gi, (token) =>
    /^(-?\d{16,}|NaN|-?Infinity)$/.test(token) ? `{"exactly": "${token}"}` : token,
  );
  return JSON.parse(marked, (_, value) => {
    if (value?.exactly === undefined) return value;
    return /\d/.test(value.exactly) ? BigInt(value.exactly) : Number(value.exactly);
  });
}
