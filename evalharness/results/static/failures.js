const UNSTATED = "no reason stored";
const NO_REASONS = "This run stores no reasons for its failures. Judge its samples with evalharness evaluate to get them.";
const FIRST_ITEMS = 8;

function failuresLink(run) {
  const after = () => {
    document.getElementById("failures").scrollIntoView();
    document.getElementById("failures-run").focus();
  };
  return viewLink({ run: run.name, kind: null }, { class: "label", after }, run.name);
}

function failureList({ table, rows }, view) {
  if (view.run && !rowNamed(table.rows, view.run)) {
    const options = [[null, "choose a run"], ...runOptions(rows)];
    const choice = chooser("failures-run", "Failures of", options, null, (name) => amend({ run: name, kind: null }));
    return section("failures", "Failures", `This benchmark has no run named ${view.run}.`, choice);
  }
  const { run, failures } = rowNamed(rows, view.run) ?? rows[0];
  const kinds = failures.map(([kind]) => kind);
  const kind = kinds.includes(view.kind) ? view.kind : null;
  const draw = async () => {
    const failed = [...(await loadOutcomes(run, table.suite))].filter(([, outcome]) => outcome.rate < 1);
    const shown = failed.filter(([, outcome]) => !kind || outcome.kinds.includes(kind));
    const item = ([task, outcome]) => taskItem({ task, of: run.name }, passCount(outcome), outcome.reason);
    return [
      html("h3", {}, `${run.name} has failures in ${plural(shown.length, "task")}`),
      kinds.includes(UNSTATED) && html("p", { class: "note" }, NO_REASONS),
      shortList("failures", shown, item),
      run.slowest.length > 0 && [
        html("h3", { id: "slowest" }, "Its slowest right programs"),
        html("ul", { class: "task-list" }, run.slowest.map(([task, cost]) => taskItem({ task, of: run.name }, cost, ""))),
      ],
    ];
  };
  return section(
    "failures",
    "Failures",
    "Choose a task to see its problem, the program and why it failed.",
    html(
      "div",
      { class: "choosers" },
      chooser("failures-run", "Failures of", runOptions(rows), run.name, (name) => amend({ run: name, kind: null })),
      chooser("failures-kind", "Kind", [[null, "any"], ...kinds.map((each) => [each, each])], kind, (each) => amend({ run: run.name, kind: each })),
    ),
    loaded(draw),
  );
}

function runOptions(rows) {
  return rows.map(({ run }) => [run.name, run.name]);
}

function passCount({ passed, samples }) {
  return `${passed} of ${samples} ${samples === 1 ? "passes" : "pass"}`;
}

function taskItem(changes, counts, reason) {
  const parts = [html("b", {}, changes.task), " ", html("span", { class: "counts" }, counts), " ", html("code", {}, reason)];
  return html("li", {}, viewLink(changes, {}, parts));
}

// The history's entry remembers which lists are open, so that Back finds them so.
function shortList(id, items, draw) {
  const isWhole = items.length <= FIRST_ITEMS || history.state?.opened?.includes(id);
  const list = html("ul", { class: "task-list" }, items.slice(0, isWhole ? undefined : FIRST_ITEMS).map(draw));
  const onclick = (event) => {
    remember({ opened: [...(history.state?.opened ?? []), id] });
    fill(list, {}, items.slice(FIRST_ITEMS).map(draw));
    list.children[FIRST_ITEMS].firstChild.focus();
    event.target.remove();
  };
  return [list, !isWhole && html("button", { class: "button", onclick }, `Show all ${items.length}`)];
}
