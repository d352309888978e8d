"use strict";
// Users' text reaches the page only as text nodes.
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { rows, rules } = data;
const number = (n) => n.toLocaleString("en");
const fold = (text) => text.toLowerCase().replaceAll("≤", "<=").replaceAll("≥", ">=").replaceAll("≠", "!=");
const folded = { terms: data.terms.map(fold), classes: data.classes.map(fold), labels: rows.label.map(fold) };
let found = [];
let start = 0;

function add(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function draw() {
  const body = document.createElement("tbody");
  for (const row of found.slice(start, start + PAGE)) {
    const rule = rows.rule[row];
    const line = add(body, "tr", rules.weak[rule] && rules.weak[rule] !== "usual decision" ? "weak" : "");
    add(line, "td", "", rows.label[row]);
    if (rows.subgroup) add(line, "td", "", data.subgroups[rows.subgroup[row]]);
    add(line, "td", "", data.classes[rules.decision[rule]]);
    const cell = add(line, "td", "rule", rules.terms[rule].length ? "" : "(no conditions)");
    rules.terms[rule].forEach((term, i) => {
      if (i) add(cell, "span", "and", " and ");
      add(cell, "bdi", "", data.terms[term]);
    });
    if (rules.weak[rule]) cell.append(" ", add(cell, "span", "badge", rules.weak[rule]));
    for (const figure of rules.figures[rule]) add(line, "td", "number wraps", figure);
  }
  byId("rows").tBodies[0].replaceWith(body);
  const end = Math.min(start + PAGE, found.length);
  byId("count").textContent = found.length
    ? `Showing ${number(start + 1)} to ${number(end)} of ${number(found.length)}`
    : "No case matches";
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === found.length;
}

function search() {
  const query = fold(byId("search").value.trim());
  const decision = byId("decision").selectedIndex - 1;
  const subgroup = rows.subgroup ? byId("subgroup").selectedIndex - 1 : -1;
  const kind = byId("kind").value;
  // Each distinct term and rule is searched once, however many rows share it.
  const parts = query.split(" and ").map((part) => folded.terms.map((text) => text.includes(part)));
  const inRule = rules.terms.map(
    (terms, rule) =>
      folded.classes[rules.decision[rule]].includes(query) ||
      parts.every((inTerm) => terms.some((term) => inTerm[term])),
  );
  const leftOver = new Set(kind === "left" ? rows.left_over : []);
  const exact = [];
  const others = [];
  rows.rule.forEach((rule, row) => {
    if (decision >= 0 && rules.decision[rule] !== decision) return;
    if (subgroup >= 0 && rows.subgroup[row] !== subgroup) return;
    if ((kind === "weak" && !rules.weak[rule]) || (kind === "left" && !leftOver.has(row))) return;
    if (query && folded.labels[row] === query) exact.push(row);
    else if (inRule[rule] || folded.labels[row].includes(query)) others.push(row);
  });
  found = exact.concat(others);
  start = 0;
  draw();
}

byId("filters").addEventListener("input", search);
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  byId(id).addEventListener("click", () => {
    start += step;
    draw();
  });
}
// Paper cannot be clicked open.
let closed = [];
addEventListener("beforeprint", () => {
  closed = document.querySelectorAll("details.subgroup:not([open])");
  closed.forEach((part) => (part.open = true));
});
addEventListener("afterprint", () => closed.forEach((part) => (part.open = false)));
addEventListener("pageshow", search); // by then the browser has restored the filters
