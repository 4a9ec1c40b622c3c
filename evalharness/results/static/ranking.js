function ranking({ table, rows }, sort) {
  const ks = [...new Set(rows.flatMap((row) => Object.keys(row.scores)))].sort((a, b) => a - b);
  const metrics = [...new Set(rows.flatMap((row) => row.run.metrics.map(([name]) => name)))];
  const columns = [
    {
      id: "rank",
      title: "Rank",
      kind: "rank",
      key: (row) => rows.indexOf(row),
      cell: (row) => (row.rank.includes("-") ? `tied for ${row.rank.replace("-", " to ")}` : row.rank || "—"),
      fields: (row) => [["best rank", row.rank.split("-")[0]], ["worst rank", row.rank.split("-").at(-1)]],
    },
    {
      id: "model",
      title: "Model",
      kind: "model",
      key: (row) => row.run.name,
      cell: modelCell,
      fields: ({ run }) => [["model", run.name], ["notes", run.marks.join(", ")]],
    },
    { kind: "plot", cell: scorePlot },
    ...ks.map((k) => scoreColumn(`pass@${k}`, (row) => row.scores[k])),
    ...metrics.map((name) => scoreColumn(name, (row) => new Map(row.run.metrics).get(name))),
    rows.some((row) => row.run.size) && {
      id: "size",
      title: "Size",
      kind: "number",
      key: (row) => row.run.size ?? undefined,
      cell: (row) => row.run.size && `${row.run.size}B`,
      fields: (row) => [["size", row.run.size]],
    },
    {
      id: "samples",
      title: "Samples per task",
      kind: "number",
      key: (row) => parseInt(row.run.perTask),
      cell: (row) => row.run.perTask,
      fields: (row) => [["samples per task", row.run.perTask]],
    },
  ].filter(Boolean);
  const tasks = table.rows[0].cells.replaceAll("-", "").length;
  const unranked = rows.some((row) => !row.rank) ? " A run with a dash had other tasks or tests, so it has no rank." : "";
  const note = `Over ${plural(tasks, "task")}, with 95% intervals. ${DATA.ranksNote}${unranked}`;
  return section("ranking", "Ranking", note, sortableTable(columns, rows, sort ?? "rank", table.title));
}

function modelCell({ run }) {
  const name = run.link ? html("a", { href: run.link, rel: "noreferrer" }, run.name) : run.name;
  return [html("span", { class: "name" }, name), run.marks.map((mark) => html("span", { class: "mark" }, mark))];
}

function scorePlot(row) {
  const [value, low, high] = row.scores[1];
  return html(
    "span",
    { class: `track${row.rank ? "" : " unranked"}`, "aria-hidden": "true" },
    html("i", { class: "whisker", style: `left:${low}%;width:${high - low}%` }),
    html("i", { class: "dot", style: `left:${value}%` }),
  );
}
