// The fields that bind each change to its target, as docs/attributes.md defines them under "pairs".
import type { DigestKey, Json } from "./digests.js";
import { normalizeChange, normalizeTarget } from "./targets.js";

export interface Write {
  target: string;
  change: Record<string, Json>;
}

export function bindWrites(key: DigestKey, writes: Write[]) {
  const digests = writes.map(({ target, change }) => ({
    target: key.digest("target", normalizeTarget(target)),
    change: key.digest("change", normalizeChange(change)),
  }));
  const sorted = (items: string[]) => [...new Set(items)].sort();
  const targets = sorted(digests.map(({ target }) => target));
  const changes = sorted(digests.map(({ change }) => change));
  const counts = new Map<string, number>();
  for (const { target, change } of digests) {
    const places = `${targets.indexOf(target)}:${changes.indexOf(change)}`;
    counts.set(places, (counts.get(places) ?? 0) + 1);
  }
  const pairs = sorted([...counts].map(([places, count]) => `${places}:${count}:${count}`));
  return { targets: targets.join(), changes: changes.join(), pairs: pairs.join() };
}
