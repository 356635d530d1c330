import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { canonical, DigestKey, parseExactly, signature } from "./digests.js";
import { bindWrites } from "./pairs.js";
import { normalizeChange, normalizeTarget } from "./targets.js";

function load(name: string) {
  const file = new URL(`../../../semconv/vectors/${name}.json`, import.meta.url);
  return JSON.parse(readFileSync(file, "utf8"));
}

const digests = load("digests");
for (const vector of [...digests.vectors, ...digests.beyond_rfc_8785]) {
  test(`digest of ${vector.json}`, () => {
    const key = new DigestKey(digests.key);
    const value = parseExactly(vector.json);
    assert.equal(key.id, digests.key_id);
    assert.equal(canonical(value), vector.canonical);
    assert.equal(key.digest(vector.kind, value), vector.digest);
  });
}

const targets = load("targets");
for (const vector of targets.vectors) {
  test(`target ${vector.target}`, () => {
    const normalized = normalizeTarget(vector.target);
    assert.equal(normalized, vector.normalized);
    assert.equal(new DigestKey(targets.key).digest("target", normalized), vector.digest);
  });
}

const changes = load("changes");
for (const vector of changes.vectors) {
  test(`change ${JSON.stringify(vector.change)}`, () => {
    const normalized = normalizeChange(vector.change);
    assert.equal(canonical(normalized), vector.canonical);
    assert.equal(new DigestKey(changes.key).digest("change", normalized), vector.digest);
  });
}

const pairs = load("pairs");
for (const { writes, ...fields } of pairs.vectors) {
  test(`pairs ${fields.pairs}`, () => {
    assert.deepEqual(bindWrites(new DigestKey(pairs.key), writes), fields);
  });
}

const signatures = load("signatures");
for (const vector of signatures.vectors) {
  test(`signature of ${vector.attributes["evidence.event.id"]}`, () => {
    assert.equal(canonical(vector.attributes), vector.signed);
    assert.equal(signature(signatures.seed, vector.attributes), vector.signature);
  });
}
