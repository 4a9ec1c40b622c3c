function comparison({ table }, view) {
  if (table.rows.length < 2) return null;
  const [a, b] = [view.a, view.b].map((name) => rowNamed(table.rows, name));
  const unknown = [view.a, view.b].find((name) => name && !rowNamed(table.rows, name));
  const options = [[null, "choose a run"], ...runOptions(table.rows)];
  return section(
    "comparison",
    "Compare two runs",
    "See the tasks that B wins and loses against A, and why. Choose a task to see both programs.",
    html(
      "div",
      { class: "choosers" },
      chooser("compare-a", "Run A", options, a?.run.name ?? null, (name) => amend({ a: name })),
      chooser("compare-b", "Run B", options, b?.run.name ?? null, (name) => amend({ b: name })),
    ),
    unknown && html("p", { role: "alert" }, `This benchmark has no run named ${unknown}.`),
    a && b && (a === b ? html("p", {}, "A and B are the same run.") : loaded(() => changes(table, a, b))),
  );
}

async function changes(table, a, b) {
  const [pairs, before, after] = await Promise.all([load(table.pairs), loadOutcomes(a.run, table.suite), loadOutcomes(b.run, table.suite)]);
  const common = [...before.keys()].filter((task) => after.has(task));
  if (!common.length) return html("p", { class: "verdict" }, "The two runs have no task in common.");

  const side = (id, title, better, worse) => {
    const tasks = common.filter((task) => better.get(task).rate > worse.get(task).rate);
    const kinds = [...new Set(tasks.map((task) => worse.get(task).kinds[0]))];
    const groups = kinds.map((kind) => [kind, tasks.filter((task) => worse.get(task).kinds[0] === kind)]);
    const item = (task) =>
      taskItem({ task, of: null }, `A: ${passCount(before.get(task))}, B: ${passCount(after.get(task))}`, worse.get(task).reason);
    const group = ([kind, own]) => [html("h4", {}, `${worse === before ? "A" : "B"}: ${kind} (${own.length})`), shortList(`${id} ${kind}`, own, item)];
    return html("div", { id }, html("h3", {}, `${title} ${plural(tasks.length, "task")}`), groups.sort((x, y) => y[1].length - x[1].length).map(group));
  };
  return [
    html("p", {}, "A is ", html("b", {}, a.run.name), ", and B is ", html("b", {}, b.run.name), "."),
    html("p", { class: "verdict" }, pairVerdict(pairs, table.rows.indexOf(a), table.rows.indexOf(b), common.length)),
    html("div", { class: "pair" }, side("won", "B wins", after, before), side("lost", "B loses", before, after)),
  ];
}

// `pairs` holds, for each row of the table, how it differs from each row above it.
function pairVerdict(pairs, a, b, tasks) {
  const pair = pairs[Math.max(a, b)][Math.min(a, b)];
  if (!pair) return `The two runs share ${plural(tasks, "task")}, but had different tests, so a change may come from the tests.`;
  const [mean, low, high] = b > a ? pair : [-pair[0], -pair[2], -pair[1]];
  const [p, isClear] = pair.slice(3);
  const signed = (points) => `${points > 0 ? "+" : ""}${points.toFixed(1)}`;
  const finding = isClear ? `B is ${low + high > 0 ? "better" : "worse"} than A` : "A paired test cannot tell A and B apart";
  return (
    `${finding}. Over the ${plural(tasks, "task")} that they share, B's pass@1 differs by ${signed(mean)} points ` +
    `(95% interval ${signed(low)} to ${signed(high)}; p = ${p}, for this pair alone).`
  );
}
