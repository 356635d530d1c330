"use strict";
// Draws one page of actions. Every value goes in as a text node, never as markup.
// The address holds the whole view, so that it can be reloaded, shared and gone back to.

const PAGE_SIZE = 50;
const MOST_MOMENTS = 500;
const FILTERS = ["verdict", "rule", "q", "run", "action"];
const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const { parts, traceUrl, isListing } = JSON.parse(byId("data").textContent);
byId("data").remove();
const rows = parts.flatMap((part) => part.actions);
const shared = parts.flatMap((part) => part.shared);

// The reverse of `_row` in html_report.py. The rest of a row is unpacked when it is shown.
const actions = rows.map((row) => {
  const [kind, id, run, time, , , findings] = row;
  const rules = findings.map(([head]) => shared[head][0]);
  return { row, id, time, rules, group: shared[kind][0], run: shared[run] };
});

function unpack({ row, id, time, run }) {
  const [kind, , , , people, traces, findings, table, moments, [decided, ran, leftOut]] = row;
  const [group, verdict, rule, operation, chain, compared, nextStep] = shared[kind];
  const [principal, approver, reason, handled] = shared[people];
  const after = (offset) => (offset === null ? null : time + offset);
  return {
    id, time, run, group, verdict, rule, operation, chain, compared, nextStep,
    principal, approver, reason, handled, leftOut,
    decided: after(decided),
    ran: after(ran),
    traces: traces.map((trace) => shared[trace]),
    table: table.map((line) => shared[line]),
    moments: moments.map(([offset, what]) => [after(offset), ...shared[what]]),
    findings: findings.map(([head, details]) => {
      const [rule, level, stage, message, field] = shared[head];
      return { rule, level, stage, message, field, details: details.map((d) => shared[d]) };
    }),
  };
}

function shownTime(microseconds) {
  if (microseconds === null) return "";
  const date = new Date(microseconds / 1000);
  return Number.isNaN(date.getTime()) ? String(microseconds) : date.toISOString();
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

function address(view) {
  return `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
}

function drawAddress(text, view) {
  return Object.assign(element("a", "", text), { href: address(view) });
}

function drawLink([stage, state, summary, components]) {
  const link = element("span", `link ${state}`,
    element("small", "", components ? `${stage} \u00b7 ${components}` : stage),
    element("span", "", summary || "absent"));
  link.dataset.stage = stage;
  link.title = [summary, components].filter(Boolean).join(" \u00b7 ");
  return link;
}

function drawPairs(pairs) {
  return element("dl", "", pairs.flatMap(([label, value]) =>
    value.length ? [element("dt", "", label), element("dd", "", value)] : []));
}

function drawFinding({ rule, level, stage, message, details }) {
  return element("div", `finding ${level}`,
    element("code", "", rule), element("span", "muted", ` ${level} at the ${stage}`),
    element("p", "", message), drawPairs(details));
}

function drawTable({ table: [heads, ...lines], findings, leftOut }) {
  const faulty = new Set(findings.filter((f) => f.level !== "note").map((f) => f.field));
  return element("div", "scroll",
    element("table", "",
      element("tr", "", heads.map((head) => element("th", "", head))),
      lines.map(([field, ...values]) => element("tr", faulty.has(field) ? "faulty" : "",
        element("th", "", field), values.map((value) => element("td", "", value))))),
    leftOut && element("p", "muted",
      `${number(leftOut)} more of its events are not in this table. The run's timeline has them.`));
}

function drawTrace(id) {
  if (!traceUrl) return element("span", "", id);
  const href = traceUrl.split("{trace_id}").join(encodeURIComponent(id));
  return Object.assign(element("a", "trace", id), { href, target: "_blank", rel: "noreferrer" });
}

function drawBody(action) {
  const advice = action.handled ? ["Handled by", action.handled] : ["What to do next", action.nextStep];
  const findings = element("div", "",
    element("h2", "", "Findings"),
    action.findings.length ? action.findings.map(drawFinding) : element("p", "muted", "None."),
    advice[1] && [element("h2", "", advice[0]), element("p", "", advice[1])]);
  const record = element("div", "",
    action.table.length && [element("h2", "", "Approved beside exercised"), drawTable(action)],
    drawPairs([
      ["compared", action.compared || "nothing"],
      ["approver", action.approver], ["reason", action.reason],
      ["decided", shownTime(action.decided)], ["ran", shownTime(action.ran)],
      ["action", [drawAddress(action.id, { action: action.id })]],
      ["run", action.run && [drawAddress(action.run, { run: action.run })]],
      ["traces", action.traces.map(drawTrace)],
    ]));
  return element("div", "body", findings, record);
}

function drawAction(action, isOpen) {
  const badge = { edge: "at the edge", handled: `${action.verdict}, handled` }[action.group];
  const card = element("details", `action ${action.group}`,
    element("summary", "",
      element("span", "",
        element("span", "title",
          element("b", "", action.operation || "unknown operation"),
          element("span", "badge", badge ?? action.verdict)),
        element("span", "subtitle",
          action.rule && element("code", "rule", action.rule),
          element("code", "", action.id.slice(0, 12))),
        element("span", "subtitle",
          element("code", "", shownTime(action.time)), element("code", "", action.principal))),
      element("span", "chain", action.chain.map(drawLink))),
    drawBody(action));
  card.open = isOpen;
  return card;
}

// The timeline has the whole run, whatever the other filters say.
function timelineOf(run) {
  const prompts = new Set();
  const entries = actions.filter((action) => action.run === run).map(unpack).flatMap((action) =>
    action.moments.flatMap(([time, stage, text]) => {
      if (stage !== "prompt") return [{ time, stage, text, action }];
      const isNew = !prompts.has(`${time} ${text}`) && prompts.add(`${time} ${text}`);
      return isNew ? [{ time, stage, text }] : [];
    }));
  return entries.sort((a, b) => a.time - b.time);
}

function drawMoment({ time, stage, text, action }) {
  const isBroken = action?.chain.some(([name, state]) => name === stage && state === "broken");
  return element("li", action?.group ?? "",
    element("code", "muted", shownTime(time)), element("span", "muted", stage),
    element("span", "", text, isBroken && element("code", "rule", ` ${action.rule}`)),
    action && element("code", "", drawAddress(action.id.slice(0, 12), { action: action.id })));
}

function drawTimeline(run) {
  byId("timeline").hidden = !run;
  const waiting = run ? timelineOf(run) : [];
  const showMore = () => {
    byId("moments").append(...waiting.splice(0, MOST_MOMENTS).map(drawMoment));
    byId("more").hidden = !waiting.length;
  };
  byId("moments").replaceChildren();
  byId("more").onclick = showMore;
  showMore();
}

const sharedTexts = new Map();

function sharedText(part) {
  if (!sharedTexts.has(part)) sharedTexts.set(part, [shared[part]].flat().join(" "));
  return sharedTexts.get(part);
}

function searchText({ row, id, run, rules }) {
  const [kind, , , , people, traces, findings, , moments] = row;
  const details = findings.flatMap(([, pairs]) => pairs.map((pair) => shared[pair][1]));
  const texts = [people, ...traces].map(sharedText);
  const told = moments.map(([, what]) => shared[what][1]);
  return [shared[kind][3], id, run, ...rules, ...texts, ...details, ...told].join(" ").toLowerCase();
}

function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([...FILTERS, "order", "page"].map((key) => [key, given.get(key) ?? ""]));
}

// Each count says how many actions that choice would show, given the other filters.
function select({ verdict, rule, q, run, action: id }) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = [], byGroup = new Map(), byRule = new Map();
  const count = (counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1);
  for (const action of actions) {
    if ((run && action.run !== run) || (id && action.id !== id)) continue;
    if (!words.every((word) => (action.text ??= searchText(action)).includes(word))) continue;
    const hasVerdict = !verdict || action.group === verdict;
    const hasRule = !rule || action.rules.includes(rule);
    if (hasRule) for (const key of ["", action.group]) count(byGroup, key);
    if (hasVerdict) for (const key of new Set(action.rules)) count(byRule, key);
    if (hasVerdict && hasRule) matching.push(action);
  }
  return { matching, byGroup, byRule };
}

const allRules = new Set(actions.flatMap((action) => action.rules));

function drawControls(view, order, byGroup, byRule) {
  for (const button of byId("totals").children) {
    button.setAttribute("aria-pressed", button.value === view.verdict);
    button.firstElementChild.textContent = number(byGroup.get(button.value) ?? 0);
  }
  const rules = [...new Set([...allRules, view.rule])].filter(Boolean);
  byId("rule").replaceChildren(new Option("Any rule", ""),
    ...rules.map((rule) => new Option(`${rule} (${number(byRule.get(rule) ?? 0)})`, rule)));
  byId("rule").value = view.rule;
  byId("order").value = order;
  if (byId("search").value !== view.q) byId("search").value = view.q;
  byId("clear").disabled = !FILTERS.some((key) => view[key]);
  byId("only").textContent = ["run", "action"]
    .filter((key) => view[key]).map((key) => `Only the ${key} ${view[key]}`).join(". ");
}

function draw() {
  const view = currentView();
  const { matching, byGroup, byRule } = select(view);
  const order = view.order || (view.run || isListing ? "time" : "worst");
  if (order === "time") matching.sort((a, b) => a.time - b.time);
  drawControls(view, order, byGroup, byRule);
  drawTimeline(view.run);
  const total = matching.length;
  const page = Math.max(1, Math.min(Math.trunc(view.page) || 1, Math.ceil(total / PAGE_SIZE)));
  const start = (page - 1) * PAGE_SIZE;
  const shown = matching.slice(start, start + PAGE_SIZE).map(unpack);
  byId("actions").replaceChildren(...shown.map((action, position) =>
    drawAction(action, total === 1 || (position === 0 && action.verdict !== "pass"))));
  const [from, to, of] = [start + 1, start + shown.length, total].map(number);
  byId("position").textContent = total ? `${from} to ${to} of ${of}` : "No action matches.";
  Object.assign(byId("previous"), { disabled: start === 0, value: page - 1 });
  Object.assign(byId("next"), { disabled: start + PAGE_SIZE >= total, value: page + 1 });
}

function change(changes, isSameStep = false) {
  const next = address({ ...currentView(), page: "", ...changes });
  history[isSameStep ? "replaceState" : "pushState"](null, "", next);
  draw();
}

// What had the focus is gone or far away, so the focus moves to where reading starts.
function focusOnResults() {
  const first = byId("timeline").hidden ? document.querySelector("summary") : byId("timeline");
  first?.focus({ preventScroll: true });
  byId("filters").scrollIntoView();
}

for (const button of byId("totals").children) {
  button.addEventListener("click", () => change({ verdict: button.value }));
}
for (const key of ["rule", "order"]) {
  byId(key).addEventListener("change", (event) => change({ [key]: event.target.value }));
}
for (const button of [byId("previous"), byId("next")]) {
  button.addEventListener("click", () => {
    change({ page: button.value });
    focusOnResults();
  });
}
// Back undoes a whole search, and not one letter of it.
byId("search").addEventListener("input", ({ target }) =>
  change({ q: target.value }, Boolean(currentView().q && target.value)));
byId("clear").addEventListener("click", () => {
  change(Object.fromEntries(FILTERS.map((key) => [key, ""])));
  byId("search").focus();
});
addEventListener("popstate", draw);
document.addEventListener("click", (event) => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", href);
  draw();
  focusOnResults();
});
draw();
