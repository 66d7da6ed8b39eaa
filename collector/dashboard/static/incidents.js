// The lists of incidents and of what the breaker did.
import { el } from "./dom.js";
import {
  agentLink,
  budgetWords,
  chip,
  choices,
  empty,
  loopHref,
  pageOf,
  panel,
  sentence,
  shownOf,
  table,
} from "./parts.js";
import { costOf, count, kindOf, moment, plural, wasteOf } from "./words.js";

export const loopOf = (snapshot, action) =>
  snapshot.incidents.find((loop) => loop.incident && loop.incident === action.incident);
export const actionsOn = (snapshot, loop) =>
  snapshot.actions.filter((one) => one.incident && one.incident === loop.incident);
export const actionChip = (action) => chip(action.type, action.had_effect ? "acted" : "plain");

const INCIDENTS_A_PAGE = 50;
// Each gives the figures by which the largest comes first.
const ORDERS = {
  cost: (loop) => loop.gravity,
  latest: (loop) => [loop.timestamp],
  iterations: (loop) => [loop.iterations],
  severity: (loop) => [+(loop.severity === "critical"), ...ORDERS.cost(loop)],
};

export function sortedBy(order, loops) {
  const figures = ORDERS[order];
  return loops.toSorted(
    (a, b) =>
      figures(b)
        .map((figure, at) => figure - figures(a)[at])
        .find(Boolean) ?? 0,
  );
}

/** A budget's alert holds the amount at that moment, and its agent may have spent on. */
export const presentAmount = ({ now }) => now && `Now ${now.budgets.map(budgetWords).join(", ") || costOf(now)}.`;

export function incidentsView({ snapshot, route, isLive }) {
  const { incidents, actions, totals } = snapshot;
  const order = Object.hasOwn(ORDERS, route.sort) ? route.sort : isLive ? "latest" : "cost";
  const [shown, pager] = pageOf(sortedBy(order, incidents), route, INCIDENTS_A_PAGE);
  return [
    incidents.length
      ? panel(
          plural(totals.loops, "incident"),
          incidents.length > 1 && choices("sort", Object.keys(ORDERS), order, "Sort by"),
          incidentsTable(snapshot, shown),
          pager(),
          shownOf(incidents.length, totals.loops, "incidents: the costliest and the latest"),
        )
      : el("section.panel", empty("No loops were found.")),
    actions.length > 0 &&
      panel("Interventions", null, actionsTable(snapshot, actions), shownOf(actions.length, totals.actions, "actions")),
  ];
}

export function incidentsTable(snapshot, loops, isBrief) {
  const what = (loop) => [
    el("div.clip", el("a.strong", { href: loopHref(loop) }, kindOf(loop)), " in ", agentLink(loop.agent)),
    el(
      "small.clip",
      { title: loop.summary },
      loop.now && el("b", presentAmount(loop), " At the alert: "),
      sentence(loop.summary),
    ),
  ];
  const outcome = (loop) => {
    const [latest] = actionsOn(snapshot, loop);
    return latest ? actionChip(latest) : "–";
  };
  const columns = [
    ["Severity", (loop) => [chip(loop.severity), loop.confidence && el("small.name", loop.confidence)]],
    ["Loop", what, "fill"],
    !isBrief && ["Iterations", (loop) => count(loop.iterations), "number.wide"],
    ["Wasted", wasteOf, "number"],
    !isBrief && ["Breaker", outcome, "wide"],
    !isBrief && ["Latest", (loop) => moment(loop.timestamp), "number.wide"],
  ];
  return table(columns.filter(Boolean), loops, (loop) => loop.id);
}

export function actionsTable(snapshot, actions) {
  const why = (action) => {
    const loop = loopOf(snapshot, action);
    const about = { href: loop && loopHref(loop), title: action.reason };
    return el(`${loop ? "a" : "span"}.clip.faint`, about, sentence(action.reason));
  };
  const columns = [
    ["Time", (action) => moment(action.timestamp), "wide"],
    ["Action", actionChip],
    ["Agent", (action) => agentLink(action.agent)],
    ["Result", (action) => sentence(action.result), "wrap"],
    ["Why", why, "wide.fill"],
  ];
  return table(columns, actions);
}
